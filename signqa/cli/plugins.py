"""Subcommands that other packages register as `signqa.commands` entry points."""

from importlib.metadata import entry_points
from typing import Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

GROUP = "signqa.commands"


# Typer keeps its context, formatter and command types private, hence `Any`.
class GroupWithPlugins(TyperGroup):
    """Imports a registered command only to run it or to show its help."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # Importing Rich would be a third of the wait for `signqa --help`. Subcommands keep it.
        self.rich_markup_mode = None

    def list_commands(self, ctx: Any) -> list[str]:
        return list(dict.fromkeys([*self.commands, *sorted(entry_points(group=GROUP).names)]))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.commands:
            # For a mistyped name, all of them: Typer suggests only among those that it has.
            for point in entry_points(group=GROUP, name=cmd_name) or entry_points(group=GROUP):
                target, holder = point.load(), typer.Typer()
                if isinstance(target, typer.Typer):
                    holder.add_typer(target, name=point.name)
                else:
                    holder.command(point.name)(target)
                self.add_command(get_group(holder).commands[point.name])
        return super().get_command(ctx, cmd_name)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Each summary in full, and without the cost of building the registered commands."""
        helps = {name: command.help for name, command in self.commands.items()}
        for point in entry_points(group=GROUP):
            target = point.load()
            helps[point.name] = (
                target.info.help if isinstance(target, typer.Typer) else target.__doc__
            )
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, (text or "").split("\n")[0]) for name, text in helps.items()]
            )
