from bayesest.cli.main import run

run()
