"""A Show-Tell LSTM (Vinyals et al. 2015) in a plain PyTorch loop, with P-CSS and Cube.

    cofe prepare SOURCE --out DATA
    python examples/show_tell.py DATA

The lines that end in `# added` are all that the two methods need. Without them this is the baseline, at equal steps.
"""

import argparse
import re

import numpy as np
import timm
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

import cofe

END, BATCH, MAX_WORDS = 0, 16, 100


def words_of(report):
    return re.findall(r"\d+\.\d+|\w+|\.", report.lower())


class ShowTell(nn.Module):
    def __init__(self, reports, feature_width, width=128):
        super().__init__()
        self.words = ["<end>", *sorted({word for report in reports for word in words_of(report)})]
        self.ids = {word: index for index, word in enumerate(self.words)}
        self.see = nn.Sequential(nn.BatchNorm1d(feature_width), nn.Linear(feature_width, width))
        self.embed = nn.Embedding(len(self.words), width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.say = nn.Linear(width, len(self.words))

    def forward(self, features, reports):
        """The loss. features: [batch, positions, width]."""
        rows = [torch.tensor([*map(self.ids.get, words_of(report)[:MAX_WORDS]), END]) for report in reports]
        targets = pad_sequence(rows, batch_first=True, padding_value=-1)
        inputs = torch.cat([self.see(features.mean(dim=1))[:, None], self.embed(targets[:, :-1].clamp(min=0))], dim=1)
        return nn.functional.cross_entropy(self.say(self.lstm(inputs)[0]).transpose(1, 2), targets, ignore_index=-1)

    @torch.no_grad()
    def write(self, features):
        step, state, written = self.eval().see(features.mean(dim=1))[:, None], None, []
        for _ in range(MAX_WORDS):
            output, state = self.lstm(step, state)
            written.append(self.say(output).argmax(dim=2))
            step = self.embed(written[-1])
        rows = [[*row, END] for row in torch.cat(written, dim=1).tolist()]
        return [" ".join(self.words[word] for word in row[: row.index(END)]) for row in rows]


def train(features, reports, labels, epochs, fine_tuning_epochs, seed=0):
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    model = ShowTell(reports, features.shape[2])
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    pcss = cofe.PCSS(cofe.learn_prototypes(features, labels), reports)  # added
    cube = cofe.Cube()  # added
    for epoch in tqdm(range(epochs + fine_tuning_epochs), desc="Training", unit="epoch"):
        if epoch == epochs:
            optimizer.param_groups[0]["lr"] /= 10
        for batch in torch.randperm(len(reports)).tensor_split(max(len(reports) // BATCH, 1)):
            samples = [(features[study], reports[study]) for study in batch]
            if epoch >= epochs:  # added
                samples = [pcss(image, report, rng) for image, report in samples]  # added
                samples = [(image, cube(report, rng)) for image, report in samples]  # added
            images, texts = zip(*samples, strict=True)
            optimizer.zero_grad()
            model(torch.stack(images), texts).backward()
            optimizer.step()
    return model


@torch.no_grad()
def extract_features(encoder, paths):
    """[studies, positions, width]"""
    processor, features = cofe.CoFEImageProcessor(size=224), []
    for start in tqdm(range(0, len(paths), BATCH), desc="Encoding", unit="batch"):
        pixel_values = processor(paths[start : start + BATCH], return_tensors="pt")["pixel_values"]
        features.append(encoder.forward_features(pixel_values).flatten(2).transpose(1, 2))
    return torch.cat(features)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="a folder from `cofe prepare`")
    parser.add_argument("--encoder", default="resnet18.a1_in1k", help="a pretrained CNN in timm")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--fine-tuning-epochs", type=int, default=10)
    arguments = parser.parse_args()
    splits = cofe.load_prepared(arguments.data).splits
    seen, unseen = splits["train"][:], splits["test"][:]
    encoder = timm.create_model(arguments.encoder, pretrained=True).eval()
    features = extract_features(encoder, seen["image_path"])
    model = train(features, seen["report"], seen["labels"], arguments.epochs, arguments.fine_tuning_epochs)
    predictions = model.write(extract_features(encoder, unseen["image_path"]))
    scores = cofe.score_reports(predictions, unseen["report"], meteor=False)
    print({name: round(scores[name], 3) for name in ("ce_findings_f1", "bleu_4", "cider")})


if __name__ == "__main__":
    main()
