from bec_ray.cli import main

main()
