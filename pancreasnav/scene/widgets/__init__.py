"""The widgets that both modules use."""

from pancreasnav.scene.widgets.action import Action
from pancreasnav.scene.widgets.dialogs import ask_for_file, ask_for_folder, ask_where_to_save
from pancreasnav.scene.widgets.lists import fill_checks, fill_choices, fill_table, ignore_wheel, ticks
from pancreasnav.scene.widgets.message import Message

__all__ = [
    "Action",
    "Message",
    "ask_for_file",
    "ask_for_folder",
    "ask_where_to_save",
    "fill_checks",
    "fill_choices",
    "fill_table",
    "ignore_wheel",
    "ticks",
]
