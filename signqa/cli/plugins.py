"""Subcommands that other packages register as `signqa.commands` entry points."""

from importlib.metadata import entry_points
from typing import Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

GROUP = "signqa.commands"


class GroupWithPlugins(TyperGroup):
    """Imports a registered command only to run it or to show its help."""

    # Typer keeps its context and command types private, hence `Any`.
    def list_commands(self, ctx: Any) -> list[str]:
        return list(dict.fromkeys([*self.commands, *sorted(entry_points(group=GROUP).names)]))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.commands and (found := entry_points(group=GROUP, name=cmd_name)):
            target, holder = found[cmd_name].load(), typer.Typer()
            if isinstance(target, typer.Typer):
                holder.add_typer(target, name=cmd_name)
            else:
                holder.command(cmd_name)(target)
            self.add_command(get_group(holder).commands[cmd_name])
        return super().get_command(ctx, cmd_name)
