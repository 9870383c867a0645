from reelseek.cli import main

main()
