"""The vendor's ops for detectors, against their definitions in PyTorch."""

import math

import torch
import torch.nn.functional as F
import torch_npu


def corners(t, count):
    low = t.fixed(count, 2) * 8
    return torch.cat([low, low + 2 + t.fixed(count, 2) * 8], 1)


def shared_areas(a, b):
    return (torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(0).prod(-1)


def areas(boxes, margin=0):
    return (boxes[..., 2:] - boxes[..., :2] + margin).prod(-1)


def iou(t):
    found, truths = corners(t, 5).half(), corners(t, 3).half()
    if t.device == "npu":
        return torch_npu.npu_iou(found, truths, 0), torch_npu.npu_iou(found, truths, 1)
    found, truths = found.float(), truths.float()[:, None]
    shared, own = shared_areas(found, truths), areas(truths, 0.01)
    return (shared / (own + areas(found, 0.01) - shared)).half(), (shared / own).half()


def penalised_iou(t, name):
    centred = t.unit(4, 6), t.unit(4, 6)
    if t.device == "npu":
        return getattr(torch_npu, f"npu_{name}")(*centred, True, False, 0, *[True] * (name == "ciou")).flatten()
    a, b = (torch.cat([box[:2] - box[2:] / 2, box[:2] + box[2:] / 2]).T for box in centred)
    union = areas(a) + areas(b) - shared_areas(a, b)
    ratio, hull = shared_areas(a, b) / union, torch.maximum(a, b)[:, 2:] - torch.minimum(a, b)[:, :2]
    if name == "giou":
        return ratio - 1 + union / hull.prod(1)
    result = ratio - (centred[0] - centred[1])[:2].square().sum(0) / hull.square().sum(1)
    mismatch = (2 / math.pi * torch.sub(*(torch.atan(box[2] / box[3]) for box in centred))) ** 2
    return result if name == "diou" else result - mismatch * (mismatch / (1 - ratio + mismatch)).detach()


def suppression(t):
    boxes, scores = corners(t, 20), t.fixed(20)
    if t.device == "npu":
        kept, count = torch_npu.npu_nms_v4(boxes, scores, 20, t.of(0.2)[0], t.of(0.3)[0], True)
        return kept[:count]
    shared, kept = shared_areas(boxes, boxes[:, None]), []
    overlaps = shared / (areas(boxes) + areas(boxes)[:, None] - shared)
    for index in scores.argsort(descending=True).tolist():
        if scores[index] > 0.3 and not (overlaps[index, kept] > 0.2).any():
            kept.append(index)
    return torch.tensor(kept)


def box_coding(t):
    anchors, truths, moments = corners(t, 5), corners(t, 5), (0, 0, 0.5, 0, 0.1, 0.1, 0.2, 0.2)
    if t.device == "npu":
        deltas = torch_npu.npu_bounding_box_encode(anchors, truths, *moments)
        return deltas, torch_npu.npu_bounding_box_decode(anchors, deltas, *moments, (12, 14), 0.016)
    (centre, size), (true_centre, true_size) = (
        ((box[:, :2] + box[:, 2:]) / 2, box[:, 2:] - box[:, :2] + 1) for box in (anchors, truths)
    )
    deltas = torch.cat([(true_centre - centre) / size, (true_size / size).log()], 1)
    return (deltas - t.of(*moments[:4])) / t.of(*moments[4:]), truths.minimum(t.of(13.0, 11, 13, 11))


def responsible_anchors(t):
    boxes = corners(t, 6)
    if t.device == "npu":
        return torch_npu.npu_anchor_response_flags(boxes, [5, 4], [4, 3], 2)
    columns, rows = ((boxes[:, :2] + boxes[:, 2:]) / 2 / t.of(4, 3)).long().T
    return torch.zeros(5, 4, 2).index_put((rows, columns), torch.ones(())).flatten()


def sample(x, columns, rows):
    grid = torch.stack([columns / (x.shape[3] - 1), rows / (x.shape[2] - 1)], -1) * 2 - 1
    return F.grid_sample(x, grid, align_corners=True)


def roi_align(t):
    x, dy, rois = t.fixed(2, 3, 8, 9), t.fixed(2, 3, 2, 3), t.of([1, 2.5, 3, 14, 11], [0, 4, 2, 9, 13.5])
    if t.device == "npu":
        y = torch_npu.npu_roi_align(x, rois, 0.5, 2, 3, 2, 2)
        return y, torch_npu.npu_roi_alignbk(dy, rois, x.shape, 3, 2, 0.5, 2, 2)
    x1, y1, x2, y2 = (rois.T[1:, :, None, None] * 0.5 - 0.5).unbind()
    rows, columns = torch.meshgrid((torch.arange(4) + 0.5) / 4, (torch.arange(6) + 0.5) / 6, indexing="ij")
    y = F.avg_pool2d(sample(x.requires_grad_()[[1, 0]], x1.lerp(x2, columns), y1.lerp(y2, rows)), 2)
    return y.detach(), *torch.autograd.grad(y, x, dy)


def deformable_convolution(t):
    x, weight, offsets = t(2, 3, 5, 6), t(4, 3, 2, 2), t(2, 12, 4, 5)
    if t.device == "npu":
        return torch_npu.npu_deformable_conv2d(x, weight, offsets, None, [2, 2], [1] * 4, [0] * 4)[0]
    across, down, factors = (F.pixel_shuffle(part, 2)[:, 0] for part in offsets.chunk(3, 1))
    rows, columns = ((torch.arange(2 * places) + 1) // 2 for places in (4, 5))
    return F.conv2d(sample(x, columns + across, rows[:, None] + down) * factors[:, None], weight, stride=2)


def cell_coding(t):
    anchors, truths, strides = corners(t, 5), corners(t, 5), t.ints(4, 9, 5).int()
    if t.device == "npu":
        return torch_npu.npu_yolo_boxes_encode(anchors, truths, strides, False)
    shift = (truths - anchors).unflatten(1, (2, 2)).mean(1) / strides[:, None] + 0.5
    ratio = (truths[:, 2:] - truths[:, :2]) / (anchors[:, 2:] - anchors[:, :2])
    return torch.cat([shift.clamp(1e-6, 1 - 1e-6), ratio.log()], 1)


def grid_assignment(t):
    overlaps, responsible, assigned = t.fixed(3, 12), t.mask(12), t.fixed(12) * 0
    (best, best_truth), (truths_best, best_box) = overlaps.max(0), overlaps.max(1)
    if t.device == "npu":
        ranks = best, best_truth.int(), truths_best, best_box.int()
        return torch_npu.npu_grid_assign_positive(assigned, overlaps, responsible.byte(), *ranks, 3, 0.7, 0.0, True)
    assigned = torch.where(responsible & (best > 0.7), best_truth + 1.0, assigned)
    for truth, box in enumerate(best_box):
        assigned[box] = truth + 1 if responsible[box] else assigned[box]
    return assigned


def rotated_overlaps(t):
    """A quarter turn swaps a box's sides, and turning both boxes about the origin changes nothing."""
    found, truths = corners(t, 3), corners(t, 4)
    if t.device == "cpu":
        shared = shared_areas(found[:, None], truths)
        return (shared / (areas(found)[:, None] + areas(truths) - shared))[None]

    def turned(boxes, quarters):
        (x, y), sides = ((boxes[:, :2] + boxes[:, 2:]) / 2).T, (boxes[:, 2:] - boxes[:, :2]).roll(quarters, 1)
        centre = x * math.cos(0.4) - y * math.sin(0.4), x * math.sin(0.4) + y * math.cos(0.4)
        return torch.stack([*centre, *sides.T, x * 0 + math.degrees(0.4) + 90 * quarters], 1)[None]

    return torch_npu.npu_rotated_iou(turned(found, 0), turned(truths, 1), False, 0, True)


CASES = {
    "iou": iou,
    **{name: lambda t, name=name: penalised_iou(t, name) for name in ("giou", "diou", "ciou")},
    "suppression": suppression,
    "box_coding": box_coding,
    "responsible_anchors": responsible_anchors,
    "cell_coding": cell_coding,
    "grid_assignment": grid_assignment,
    "rotated_overlaps": rotated_overlaps,
    "roi_align": roi_align,
    "deformable_convolution": deformable_convolution,
}
