"""One file for each paper, and for each of the two recipes."""

from tinyct.objectives import ablations  # noqa: F401  (so that the papers take its settings)
from tinyct.objectives.base import Objective
from tinyct.objectives.finetuning.classify import Classify
from tinyct.objectives.finetuning.cogltx import CogLTX
from tinyct.objectives.finetuning.tag import Tag
from tinyct.objectives.images.amdim import AMDIM
from tinyct.objectives.images.byol import BYOL
from tinyct.objectives.images.cpc import CPC
from tinyct.objectives.images.moco import MoCo
from tinyct.objectives.images.simclr import SimCLR
from tinyct.objectives.images.simclr2 import SimCLR2
from tinyct.objectives.images.yadim import YADIM
from tinyct.objectives.pretraining.albert import ALBERT
from tinyct.objectives.pretraining.bert import BERT
from tinyct.objectives.pretraining.electra import ELECTRA
from tinyct.objectives.pretraining.elmo import ELMo
from tinyct.objectives.pretraining.ernie import ERNIE
from tinyct.objectives.pretraining.ernie2 import ERNIE2
from tinyct.objectives.pretraining.ernie_entities import ERNIEEntities
from tinyct.objectives.pretraining.gpt import GPT
from tinyct.objectives.pretraining.roberta import RoBERTa
from tinyct.objectives.pretraining.seq2seq import Seq2Seq
from tinyct.objectives.pretraining.spanbert import SpanBERT
from tinyct.objectives.pretraining.structbert import StructBERT
from tinyct.objectives.pretraining.t5 import T5
from tinyct.objectives.pretraining.xlnet import XLNet
from tinyct.objectives.sentence.clustering import Clustering
from tinyct.objectives.sentence.consert import ConSERT
from tinyct.objectives.sentence.distill import Distill
from tinyct.objectives.sentence.few_shot import FewShot
from tinyct.objectives.sentence.instance import Instance
from tinyct.objectives.sentence.retrieval import Retrieval
from tinyct.objectives.sentence.sbert import SBERTClassify, SBERTRegress, SBERTTriplet
from tinyct.objectives.sentence.simcse import SimCSE, SupervisedSimCSE
from tinyct.objectives.sentence.similarity import Similarity
from tinyct.objectives.words.glove import GloVe
from tinyct.objectives.words.word2vec import CBOW, SkipGram

OBJECTIVES: dict[str, type[Objective]] = {
    "retrieval": Retrieval,
    "few-shot": FewShot,
    "distill": Distill,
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
