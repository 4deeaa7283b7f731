"""Rebuilds the starter model from the starter corpus: python -m fhirqa.qa.starter"""

from fhirqa.corpus.examples import starter_corpus
from fhirqa.normalizer.encoder import load_encoder
from fhirqa.qa.model import STARTER_FOLDER
from fhirqa.qa.training import train

if __name__ == "__main__":
    train(starter_corpus(), load_encoder()).save(STARTER_FOLDER)
