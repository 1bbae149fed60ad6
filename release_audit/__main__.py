from release_audit.cli import main

main()
