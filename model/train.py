"""`python -m starcast.model.train`, the same command as `starcast train`."""

if __name__ == "__main__":
    import sys

    from starcast.app.cli.main import main

    sys.argv.insert(1, "train")
    main()
