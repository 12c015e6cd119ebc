"""Operators on regions of an image: choosing among boxes, pooling them, and making grids."""

from checking import one_element, same_dim, same_type, values_of
from declaring import INT64, INT64_LIST, REAL, Arg, Attr, operator
from layering import MAX_STEP, ranked, require_shape

from air import UNKNOWN, Argument, Attributes, Context, PrimeType, is_known


def suppression(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(PrimeType.INT_S64)
    ctx.set_out_shape([UNKNOWN, 3])
    assert attrs.get("center_point_box") in (0, 1), "center_point_box must be 0 or 1"
    batch, _, boxes = ranked(args[1], 3, "scores")
    require_shape(args[0], [batch, boxes, 4], "boxes")
    assert args[0].get_elem_type() == PrimeType.FLOAT_32, "boxes must be float32"
    same_type([args[0], args[1], args[3], args[4]])
    one_element(args[2], "max_output_boxes_per_class")
    one_element(args[3], "iou_threshold")
    one_element(args[4], "score_threshold")


operator(
    "NonMaxSuppression",
    10,
    "The item, class and number of each box that overlaps no better one that is kept",
    suppression,
    Arg("boxes", REAL, "as [batch, box, 4]"),
    Arg("scores", REAL, "as [batch, class, box]"),
    Arg("max_output_boxes_per_class", INT64, "the most to keep, 0 by default", optional=True),
    Arg("iou_threshold", REAL, "the most intersection over union, 0 by default", optional=True),
    Arg("score_threshold", REAL, "what a score must be above", optional=True),
    Attr("center_point_box", 0, "1 for a centre and sizes, or 0 for two opposite corners"),
)


def roi_align(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    ctx.set_out_elem_type(same_type(args[:2]))
    assert attrs.get("mode") in ("avg", "max"), "mode must be avg or max"
    if version >= 16:
        assert attrs.get("coordinate_transformation_mode") in ("half_pixel", "output_half_pixel"), (
            "coordinate_transformation_mode must be half_pixel or output_half_pixel"
        )
    assert 0 <= attrs.get("sampling_ratio") < MAX_STEP, "sampling_ratio is out of range"
    height, width = attrs.get("output_height"), attrs.get("output_width")
    assert height > 0 and width > 0, "output_height and output_width must be positive"
    shape, rois = ranked(args[0], 4, "X"), ranked(args[1], 2, "rois")
    assert shape[2] > 0 and shape[3] > 0, "X has no pixels"
    assert rois[1] == 4, "a region must have 4 coordinates"
    count = same_dim(rois[0], ranked(args[2], 1, "batch_indices")[0], "the numbers of regions")
    ctx.set_out_shape([count, shape[1], height, width])


operator(
    "RoiAlign",
    10,
    "Cuts each region of an image into bins, and pools interpolated samples in each",
    roi_align,
    Arg("X", REAL, "the images, as [batch, channel, row, column]"),
    Arg("rois", REAL, "each region's left, top, right and bottom"),
    Arg("batch_indices", INT64_LIST, "each region's image"),
    Attr(
        "coordinate_transformation_mode",
        "half_pixel",
        "or output_half_pixel, which doesn't take 0.5 off the coordinates",
        since=16,
    ),
    Attr("mode", "avg", "avg or max"),
    Attr("output_height", 1, "the rows of bins"),
    Attr("output_width", 1, "the columns of bins"),
    Attr("sampling_ratio", 0, "the samples along a bin's side, or 0 for about one a pixel"),
    Attr("spatial_scale", 1.0, "the factor of the coordinates"),
)


def affine_grid(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    batch, rank, columns = ranked(args[0], 3, "theta")
    assert rank in (2, 3) and columns == rank + 1, "theta must be [batch, 2, 3] or [batch, 3, 4]"
    assert ranked(args[1], 1, "size")[0] == rank + 2, "size must have 2 items more than theta rows"
    size = values_of(args[1])
    if is_known(len(size)):
        batch = same_dim(batch, size[0], "the batch sizes of theta and size")
        ctx.set_out_shape([batch, *size[2:], len(size) - 2])
    else:
        ctx.set_out_shape(UNKNOWN)


operator(
    "AffineGrid",
    20,
    "For GridSample, where an affine map takes each pixel of an image that spans -1 to 1",
    affine_grid,
    Arg("theta", REAL, "the matrix of each item's map"),
    Arg("size", INT64_LIST, "the shape of the images"),
    Attr("align_corners", 0, "whether -1 and 1 are the outer pixels' centres, and not their edges"),
)
