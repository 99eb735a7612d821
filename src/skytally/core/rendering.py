"""HTML templates, which escape whatever they are given."""

import jinja2


def render(template: str, **values: object) -> str:
    """Render an HTML template, escaping all values. `template` is a path within the package."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("skytally", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template(template).render(**values)
