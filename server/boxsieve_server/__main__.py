from boxsieve_server.cli import main

main()
