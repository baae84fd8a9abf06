"""The pragmatic study: which decoder gives a captioner the best candidates to re-rank?

Our agents see images through a ResNet that is not trained further. Captions are put in lower case, and split by
RoBERTa's tokenizer, and by default the agents know only the tokens seen in training. The speaker's first token must be
readable text. The listener's score of an image is the dot product of its LSTM's mean state with the encoded image, and
a softmax turns scores into probabilities. Training stops early when the loss on a held-out part of the training images
no longer improves.

Targets come from the development split, and none repeats until all have been used. One set of candidates serves all
difficulties, except under incremental RSA, which decodes each separately. There the decoder, the speaker's
log-probability and the entropy all work on the probabilities that RSA has adjusted. Re-ranking normalises that
log-probability for length in the same way for every decoder.
"""
