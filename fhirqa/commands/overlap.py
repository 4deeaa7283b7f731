import typer


def mount(app: typer.Typer) -> None:
    pass
