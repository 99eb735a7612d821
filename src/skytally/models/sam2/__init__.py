"""SkyTally's automatic mask generator over SAM2's weights.

`proposers` loads the weights, and `generator` runs the steps for each crop: encode it (`hiera`),
choose points (`prompts`), decode them (`decoder`, `upscaler`), and test the masks (`candidates`).
On a GPU, `batched` takes the last two steps.
"""
