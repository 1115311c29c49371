"""The facts of a click command: its subcommands, flags and arguments."""

import click


def of_command(path, command):
    facts = {path: {}}
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for position, argument in enumerate(arguments):
        facts[f"{path} #{position}"] = _of_parameter(argument)
    for option in (each for each in command.params if each not in arguments):
        for flag in (*option.opts, *option.secondary_opts):
            facts[f"{path} {flag}"] = _of_parameter(option) | {"fixed": {"is_flag": option.is_flag}}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            facts |= of_command(f"{path} {name}", command.get_command(context, name))
    return facts


def _of_parameter(parameter):
    kind = parameter.type
    name = {"text": "any", "float": "number"}.get(name := kind.name.removesuffix(" range"), name)
    fact = {"input": True, "types": [name]}
    if parameter.required:
        fact["required"] = True
    if not parameter.multiple and parameter.nargs != -1:
        fact["maxItems"] = parameter.nargs
    if isinstance(kind, click.Choice):
        fact["values"] = sorted(map(str, kind.choices))
    for bound, attribute in (("minimum", "min"), ("maximum", "max")):
        if getattr(kind, attribute, None) is not None:
            fact[bound] = getattr(kind, attribute)
    return fact
