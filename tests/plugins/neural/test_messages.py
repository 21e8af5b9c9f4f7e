import sys

import pytest
import torch

from nearkin_plugins.neural.messages import Messages, bag_product, csr_product, dgl_product
from networks import CPU, DEVICES, assert_same_with_gradients, noise, ones_of, tiny_links

POWERS = [(1, 0), (0.5, 0.5), (0, 0), (0.3, 0.8)]
LINKS = tiny_links()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("receiver", "sender"), POWERS)
def test_messages_are_sums_scaled_by_the_degrees(receiver, sender, device):
    messages, ones = Messages(LINKS, torch.device(device), receiver, sender), ones_of(LINKS)
    for passed, links in (messages.to_users, ones), (messages.to_items, ones.T):
        rows, columns = links.sum(1, keepdim=True).clamp(min=1), links.sum(0).clamp(min=1)
        dense = (links / rows**receiver / columns**sender).to(device)
        x = noise(links.shape[1], 5, device=device)
        assert_same_with_gradients(passed(x), dense @ x, [x])


@pytest.mark.parametrize(("receiver", "sender"), POWERS)
def test_dgl_and_torch_csr_pass_the_same_messages_and_gradients(receiver, sender):
    pytest.importorskip("dgl")
    dgl, csr = (Messages(LINKS, CPU, receiver, sender, b) for b in (dgl_product, csr_product))
    users, items = noise(9, 5), noise(7, 5)
    assert_same_with_gradients(dgl.to_users(items), csr.to_users(items), [items])
    assert_same_with_gradients(dgl.to_items(users), csr.to_items(users), [users])


@pytest.mark.parametrize(("receiver", "sender"), POWERS)
def test_embedding_bags_and_torch_csr_pass_the_same_messages_and_gradients(receiver, sender):
    bag = Messages(LINKS, CPU, receiver, sender, bag_product)
    csr = Messages(LINKS, CPU, receiver, sender, csr_product)
    items = noise(7, 100)
    assert_same_with_gradients(bag.to_users(items), csr.to_users(items), [items])


def test_messages_pass_without_dgl(monkeypatch):
    monkeypatch.setitem(sys.modules, "dgl", None)
    items = noise(7, 5)
    sums = Messages(LINKS, CPU, 0, 0).to_users(items)
    assert_same_with_gradients(sums, ones_of(LINKS) @ items, [items])
