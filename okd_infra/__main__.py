from okd_infra.cli import main

main()
