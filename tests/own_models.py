"""What a researcher might plug in, for the world of coloured squares."""

from scipy import ndimage

LOOKS = {"car": (1, 0, 0), "tree": (0, 1, 0), "ship": (0, 0, 1)}


class Squares:
    """A counter, proposer and embedder in one."""

    def count(self, pixels, classes):
        return {name: ndimage.label(pixels @ LOOKS[name])[1] for name in classes or LOOKS}

    def propose(self, pixels):
        parts, count = ndimage.label(pixels.any(axis=2))
        return [(parts == part, 0.9) for part in range(1, count + 1)]

    def embed_images(self, crops):
        return [[*crop[len(crop) // 2, crop.shape[1] // 2], 20] for crop in crops]

    def embed_texts(self, texts):
        looks = (next((LOOKS[w] for w in text.split() if w in LOOKS), None) for text in texts)
        return [[*look, 0] if look else [0, 0, 0, 1] for look in looks]
