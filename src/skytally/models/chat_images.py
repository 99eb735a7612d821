"""A picture at the size that a `ChatModel` sees."""

from PIL import Image

from skytally.imagery.picture import Picture
from skytally.models.protocols import MAX_CHAT_SIDE


def chat_image(picture: Picture) -> Image.Image:
    image = Image.fromarray(picture.pixels)
    image.thumbnail((MAX_CHAT_SIDE, MAX_CHAT_SIDE))
    return image
