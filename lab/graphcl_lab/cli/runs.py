import click

import graphcl_lab as lab
from graphcl_lab.cli import options


@options.build_report_command
@click.argument("action", type=click.Choice(["list", "show", "delete"]), default="list")
@click.argument("ids", nargs=-1)
@options.runs_flag
def runs(action: str, ids: tuple[str, ...], runs: str | None) -> options.Report:
    """List, show or delete stored runs. A unique prefix of an id is enough."""
    from graphcl_lab.data.formatting import to_json_records

    store = lab.RunStore(runs)
    if action == "list":
        table = store.table()
        text = table.dropna(axis=1, how="all").to_string(index=False, na_rep="", float_format="{:.3g}".format)
        return text if len(table) else f"There are no runs in {store.root}.", {"runs": to_json_records(table)}
    if not ids or (action == "show" and len(ids) > 1):
        raise click.UsageError(f"Name {'one run' if action == 'show' else 'the runs'} to {action}.")
    if action == "delete":
        deleted = store.delete(*ids)
        return f"Deleted {', '.join(deleted)}.", {"deleted": deleted}
    run = store[ids[0]]
    fields = {"data": run.record["data"]["name"], **run.record["settings"], "views": " + ".join(run.record["views"])}
    fields |= {name: run.record[name] for name in ("method", "level", "epochs_completed", "created")}
    if held_out := run.record["data"].get("held_out"):
        fields["held_out"] = f"{held_out['graphs']:,} graphs, by the column {held_out['column']}"
    lines = [f"Run {run.id} in {run.directory}", *(f"  {name}: {value}" for name, value in fields.items())]
    for score in run.scores:
        lines.append(f"{score['metric']} {score['value']:.3g} with the {score['probe']} probe ({score['protocol']})")
        lines.append("  controls: " + ", ".join(f"{name} {value:.3g}" for name, value in score["controls"].items()))
    return "\n".join(lines), {"run": run.id, **run.record, "scores": run.scores}
