import re


def assert_loss_falls(output, ranks, nodes):
    assert re.search(rf"training on {ranks} ranks?, {nodes} nodes?\n", output), output
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert len(losses) == 11, output
    assert losses[-1] < losses[1] < losses[0], output
    assert losses[-1] < losses[0] / 10, output


def assert_same_weights(file, reference):
    got, expected = ([float(x) for x in path.read_text().split()] for path in (file, reference))
    assert len(got) == len(expected) > 500
    assert max(abs(a - b) for a, b in zip(got, expected, strict=True)) < 1e-4
