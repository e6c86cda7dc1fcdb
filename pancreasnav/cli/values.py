"""Numbers and places as they are typed after an option."""

import argparse


def numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.strip("()[] ").split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number, or several with commas between"
        ) from None


def name_or_point(text: str) -> str | tuple[float, ...]:
    return _name_or_numbers(text, "R,A,S")


def name_or_ball(text: str) -> str | tuple[float, ...]:
    return _name_or_numbers(text, "R,A,S,RADIUS")


def _name_or_numbers(text: str, form: str) -> str | tuple[float, ...]:
    try:
        values = numbers(text)
    except argparse.ArgumentTypeError:
        return text
    if len(values) == 1:
        return text
    if len(values) != len(form.split(",")):
        raise argparse.ArgumentTypeError(f"write {text!r} as a structure's name, or as {form} in mm")
    return values
