"""The `[slots.NAME.deers]` settings table."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Width = Annotated[int, Meta(ge=2, le=1024)]
Share = Annotated[float, Meta(ge=0, le=1)]
Reward = Annotated[float, Meta(gt=0, le=1e6)]


class Hyperparameters(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """How a DEERS slot learns and explores."""

    # What is maximised. A skip pays nothing; an order pays its reward in place of the click's.
    click_reward: Reward = 1.0
    order_reward: Reward = 5.0
    discount: Annotated[float, Meta(ge=0, le=0.999)] = 0.95  # once per list

    # The network. After a change to any of these, training starts afresh.
    history_length: Annotated[int, Meta(ge=1, le=200)] = 10  # of each of the two sequences
    embedding_size: Width = 16
    hidden_size: Width = 32
    embedded_items: Annotated[int, Meta(ge=1, le=1_000_000)] = 4096  # the most shown get one
    embedded_categories: Annotated[int, Meta(ge=1, le=100_000)] = 512
    network: Literal["factored", "plain"] = "factored"  # "plain": embeddings in, one Q out
    use_skips: bool = True  # False: the state is the clicked sequence alone
    use_gru: bool = True  # False: a sequence is the mean of its embeddings
    use_traits: bool = True  # False: no factorisation of who liked what
    separate_layers: bool = True  # False: both sequences enter one first layer

    # Training.
    pairwise: Literal["signed", "squared"] = "signed"  # "squared" has no lower bound
    pairwise_weight: Annotated[float, Meta(ge=0, le=100)] = 0.1
    passes: Annotated[float, Meta(gt=0, le=1000)] = 4.0  # lists replayed for each new one
    batch_size: Annotated[int, Meta(ge=1, le=65_536)] = 256  # lists, when they hold one item
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.003
    weight_decay: Annotated[float, Meta(ge=0, le=100)] = 0.1
    item_dropout: Share = 0.3  # how often an item is trained on as if it were new
    target_rate: Annotated[float, Meta(gt=0, le=1)] = 0.02  # the target network's step per update

    # Serving.
    exploration: Share = 0.05  # answers drawn at random; more while clicks are few
    optimism: Annotated[float, Meta(ge=0, le=10)] = 1.0  # standard errors added to a click rate
    recall_size: Annotated[int, Meta(ge=16, le=1_000_000)] = 1024  # items scored per request

    @property
    def highest_q(self) -> float:
        return max(self.click_reward, self.order_reward) / (1 - self.discount)
