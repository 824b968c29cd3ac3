from truetwin.commands.terminal.app import main

main()
