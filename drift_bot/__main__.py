from drift_bot.cli.main import main

main()
