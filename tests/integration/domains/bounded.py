"""Bodies in the idioms that the analysis of ranges has to see through, and some real faults."""

from math import exp, log, sqrt

from air import CREATE_DOMAIN, REGISTER_OP, REGISTER_TY, OprProp, TypeTrait

CREATE_DOMAIN("test.bounded", 8).description("Bodies to be bounded")

matrix = REGISTER_TY("matrix", TypeTrait.ARRAY)


def softmax(x, y):
    rows, width = x.shape
    for i in range(rows):
        top = x[i, 0]
        for j in range(1, width):
            if x[i, j] > top:
                top = x[i, j]
        total = 0.0
        for j in range(width):
            y[i, j] = exp(x[i, j] - top)
            total += y[i, j]
        for j in range(width):
            y[i, j] /= total


def log_softmax(x, y):
    for i in range(x.shape[0]):
        top = max(x[i])
        total = sum(exp(v - top) for v in x[i])
        for j in range(x.shape[1]):
            y[i, j] = x[i, j] - top - log(total)


def naive_softmax(x, y):
    for i in range(x.shape[0]):
        total = sum(exp(v) for v in x[i])
        for j in range(x.shape[1]):
            y[i, j] = exp(x[i, j]) / total


def layer_norm(x, y):
    rows, width = x.shape
    for i in range(rows):
        mean = sum(x[i]) / width
        variance = sum((v - mean) ** 2 for v in x[i]) / width
        for j in range(width):
            y[i, j] = (x[i, j] - mean) / sqrt(variance + 1e-5)


def guarded_log(x, y):
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            if x[i, j] > 0:
                y[i, j] = log(x[i, j])
            else:
                y[i, j] = sqrt(-x[i, j])


def careless_log(x, y):
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            y[i, j] = log(x[i, j]) if x[i, j] >= 0 else 0.0


def column_norms(x, y):
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            y[0, j] += x[i, j] * x[i, j]
    for j in range(x.shape[1]):
        y[0, j] = sqrt(y[0, j])


def sum_until_negative(x, y):
    for i in range(x.shape[0]):
        total = 0.0
        for j in range(x.shape[1]):
            if x[i, j] < 0:
                break
            total += x[i, j]
        y[i, 0] = sqrt(total)


def smooth(x, y):
    for i in range(x.shape[0]):
        level = 0.0
        for j in range(x.shape[1]):
            level = 0.9 * level + 0.1 * x[i, j]
            y[i, j] = level


def lift(x, y):
    for j in range(x.shape[1]):
        for i in range(x.shape[0]):
            y[i, j] = abs(x[i, j]) + 1


def lift_all_but_one(x, y):
    for i in range(x.shape[0]):
        for j in range(x.shape[1] - 1):
            y[i, j] = abs(x[i, j]) + 1


def same(ctx, args, attrs):
    pass


def describe(name):
    op = REGISTER_OP(name).description(name.lower()).set_arg_num(1).add_prop(OprProp.EXPR)
    return op.add_arg("X", matrix, "the rows").type_and_shape_inference(same)


describe("SOFTMAX").body(softmax)
describe("LOG_SOFTMAX").body(log_softmax)
describe("NAIVE_SOFTMAX").body(naive_softmax)
describe("LAYER_NORM").body(layer_norm)
describe("GUARDED_LOG").body(guarded_log)
describe("CARELESS_LOG").body(careless_log)
describe("COLUMN_NORMS").body(column_norms)
describe("SUM_UNTIL_NEGATIVE").body(sum_until_negative)
describe("SMOOTH").body(smooth)
describe("LIFT").body(lift)
describe("LIFT_ALL_BUT_ONE").body(lift_all_but_one)
describe("BODILESS")
