from bayesest.cli.main import main

main()
