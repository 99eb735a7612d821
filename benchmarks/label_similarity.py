"""How well an embedder's text similarity tells a class's other names from other things.

The names are model-labelled. Each is put to all the classes, as `evaluate` would put it if the
vocabulary knew none of them.
"""

import argparse

from skytally.cli.arguments import add_settings, settings
from skytally.evaluation.mapping import TextSimilarity
from skytally.models.backends import Backends

OTHER_NAMES = {
    "airplane": ("aircraft", "plane", "jet", "airliner", "passenger jet"),
    "airport": ("airfield", "aerodrome", "airstrip"),
    "baseball field": ("baseball diamond", "ballpark", "softball field"),
    "basketball court": ("outdoor basketball court", "streetball court"),
    "bridge": ("river bridge", "road bridge", "footbridge"),
    "chimney": ("smokestack", "industrial chimney"),
    "dam": ("reservoir dam", "weir", "hydroelectric dam"),
    "expressway service area": ("highway service area", "rest area", "motorway services"),
    "expressway toll station": ("toll booth", "toll plaza", "toll station"),
    "golf field": ("golf course", "golf links"),
    "ground track field": ("running track", "athletics track", "track and field"),
    "harbor": ("port", "marina", "dock", "wharf"),
    "overpass": ("flyover", "highway overpass", "interchange"),
    "ship": ("boat", "vessel", "cargo ship", "yacht", "tanker"),
    "stadium": ("arena", "sports stadium", "football stadium"),
    "storage tank": ("oil tank", "fuel tank", "tank", "oil storage tank"),
    "tennis court": ("clay tennis court", "lawn tennis court"),
    "train station": ("railway station", "rail terminal"),
    "vehicle": ("car", "truck", "automobile", "van", "bus", "small vehicle"),
    "windmill": ("wind turbine", "wind generator"),
}
# Mostly near misses. Each class is also put to the other nineteen.
OTHER_THINGS = (
    *("building", "house", "warehouse", "factory", "tower", "greenhouse", "gazebo", "tent"),
    *("road", "highway", "roundabout", "intersection", "parking lot", "railway", "tunnel"),
    *("train", "helicopter", "helipad", "crane", "shipping container"),
    *("bus station", "gas station"),
    *("soccer field", "volleyball court", "badminton court", "cricket field", "swimming pool"),
    *("playground", "park", "field", "farmland", "tree", "forest", "river", "canal", "lake"),
    *("beach", "island", "solar panel", "power line", "substation", "pipeline", "person", "fence"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_settings(parser)
    params = settings(parser.parse_args())
    similarity = TextSimilarity(params, lambda: Backends(params).embedder)

    def nearest(label: str) -> tuple[float, str, str]:
        classes = [name for name in OTHER_NAMES if name != label]
        return *max(zip(similarity.cosines(label, classes), classes, strict=True)), label

    names = [(*nearest(label), name) for name, others in OTHER_NAMES.items() for label in others]
    things = [nearest(label) for label in (*OTHER_THINGS, *OTHER_NAMES)]
    print(f"{params.embed.model}: {len(names)} other names, {len(things)} other things\n")
    print("| Threshold | Names joined to their class | To another | Other things joined |")
    print("|---|---|---|---|")
    for threshold in (step / 100 for step in range(88, 99)):
        joined = [found == name for cosine, found, _, name in names if cosine > threshold]
        strays = sum(cosine > threshold for cosine, _, _ in things)
        print(f"| {threshold:.2f} | {sum(joined)} | {len(joined) - sum(joined)} | {strays} |")
    for title, rows in (("Names", names), ("Other things", things)):
        pairs = (f"{row[2]}/{row[1]} {row[0]:.3f}" for row in sorted(rows, reverse=True))
        print(f"\n{title}, each with its nearest class: {', '.join(pairs)}")


if __name__ == "__main__":
    main()
