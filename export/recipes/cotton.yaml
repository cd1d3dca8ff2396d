# The settings of the bundled `cotton` model. cotton.sh has the whole command.
size: 512
epochs: 130
batch: 16
learning_rate: 0.002
weight_decay: 0.1
plain_share: 0.04
hold_out: 0.1
pretrained: true
seed: 0
