"""Models of the transformers library in the seats.

Seats exchange only text, so they mix freely, and only the LSTMs that are seated are trained. A second judge hears the
candidates that are already there, and costs no decoding. An utterance has up to `max_length` of the model's own tokens,
and if several tokens can end it, their probabilities are added.

These models are refused:

- A speaker that gives other scores token by token than on a whole text, as do those that place an image's tokens on a
  grid, such as Qwen2-VL.
- A model that brings its own code, since models run with transformers' own classes alone.
- A model without weights in the safetensors format. Its page on the hub often lists a pull request that adds them,
  which you can name as in `owner/name@refs/pr/66`.

`fluency.model` takes any language model that reads from left to right.
"""
