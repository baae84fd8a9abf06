# Flickr8k, which must be in data/flickr8k, in place of ImageNet. About 10 minutes on one core.
# A ResNet-18 takes the place of the paper's VGG. There are 20 seeds, with 32 rounds in each step.
studies: [seeing:study]
seeing:
  photographs: {path: data/flickr8k}
  steps: 20000
