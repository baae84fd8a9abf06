# Flickr8k, which must be in data/flickr8k, in place of ImageNet. About 10 minutes on one core.
studies: [seeing:study]
seeing:
  photographs: {path: data/flickr8k}
  steps: 20000
