"""The model and the start-up that the PyTorch scripts share."""

import sys

import torch
from meeting import RANK, SKIP
from torch import nn

VOCABULARY = 256


class Transformer(nn.Module):
    """Starts from the same weights in every process, and uses no randomness after that."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(VOCABULARY, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0, batch_first=True)
            for _ in range(depth)
        )
        self.head = nn.Linear(width, VOCABULARY)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """The loss at mapping each token to the next in the vocabulary."""
        hidden = self.embedding(tokens)
        for layer in self.layers:
            hidden = layer(hidden)
        wanted = (tokens + 1) % VOCABULARY
        return nn.functional.cross_entropy(self.head(hidden).flatten(0, 1), wanted.flatten())


def batch(step: int, rows: int, length: int) -> torch.Tensor:
    return torch.randint(VOCABULARY, (rows, length), generator=torch.Generator().manual_seed(step))


def take_gpu() -> torch.device:
    """Ranks share GPUs where there are too few."""
    if not torch.cuda.is_available():
        print("SKIP PyTorch sees no GPU")
        sys.exit(SKIP)
    device = torch.device("cuda", RANK % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device
