from boxsieve_client.cli import main

main()
