from stateless_rng.cli import main

raise SystemExit(main())
