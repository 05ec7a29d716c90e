"""One file for each paper, and for each of the two recipes."""

from tinyct.objectives import ablations  # noqa: F401  (so that the papers take its settings)
from tinyct.objectives.albert import ALBERT
from tinyct.objectives.amdim import AMDIM
from tinyct.objectives.base import Objective
from tinyct.objectives.bert import BERT
from tinyct.objectives.byol import BYOL
from tinyct.objectives.classify import Classify
from tinyct.objectives.clustering import Clustering
from tinyct.objectives.cogltx import CogLTX
from tinyct.objectives.consert import ConSERT
from tinyct.objectives.cpc import CPC
from tinyct.objectives.electra import ELECTRA
from tinyct.objectives.elmo import ELMo
from tinyct.objectives.ernie import ERNIE
from tinyct.objectives.ernie2 import ERNIE2
from tinyct.objectives.ernie_entities import ERNIEEntities
from tinyct.objectives.few_shot import FewShot
from tinyct.objectives.glove import GloVe
from tinyct.objectives.gpt import GPT
from tinyct.objectives.instance import Instance
from tinyct.objectives.moco import MoCo
from tinyct.objectives.retrieval import Retrieval
from tinyct.objectives.roberta import RoBERTa
from tinyct.objectives.sbert import SBERTClassify, SBERTRegress, SBERTTriplet
from tinyct.objectives.seq2seq import Seq2Seq
from tinyct.objectives.simclr import SimCLR
from tinyct.objectives.simclr2 import SimCLR2
from tinyct.objectives.simcse import SimCSE, SupervisedSimCSE
from tinyct.objectives.similarity import Similarity
from tinyct.objectives.spanbert import SpanBERT
from tinyct.objectives.structbert import StructBERT
from tinyct.objectives.t5 import T5
from tinyct.objectives.tag import Tag
from tinyct.objectives.word2vec import CBOW, SkipGram
from tinyct.objectives.xlnet import XLNet
from tinyct.objectives.yadim import YADIM

OBJECTIVES: dict[str, type[Objective]] = {
    "retrieval": Retrieval,
    "few-shot": FewShot,
    "simcse": SimCSE,
    "simcse-supervised": SupervisedSimCSE,
    "consert": ConSERT,
    "instance": Instance,
    "similarity": Similarity,
    "clustering": Clustering,
    "sbert-classify": SBERTClassify,
    "sbert-regress": SBERTRegress,
    "sbert-triplet": SBERTTriplet,
    "classify": Classify,
    "tag": Tag,
    "bert": BERT,
    "roberta": RoBERTa,
    "albert": ALBERT,
    "spanbert": SpanBERT,
    "structbert": StructBERT,
    "electra": ELECTRA,
    "xlnet": XLNet,
    "t5": T5,
    "seq2seq": Seq2Seq,
    "ernie": ERNIE,
    "ernie2": ERNIE2,
    "ernie-entities": ERNIEEntities,
    "gpt": GPT,
    "skipgram": SkipGram,
    "cbow": CBOW,
    "glove": GloVe,
    "elmo": ELMo,
    "cogltx": CogLTX,
    "simclr": SimCLR,
    "simclr2": SimCLR2,
    "moco": MoCo,
    "byol": BYOL,
    "cpc": CPC,
    "amdim": AMDIM,
    "yadim": YADIM,
}
