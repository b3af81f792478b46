"""The kernels of this folder in Triton, line by line and with the same parameters."""

import triton
import triton.language as tl

EPSILON = tl.constexpr(1e-6)
LOG2E = tl.constexpr(1.4426950408889634)


@triton.jit
def _block(axis: tl.constexpr, SIZE: tl.constexpr):
    return tl.program_id(axis) * SIZE + tl.arange(0, SIZE)


@triton.jit
def _load_rows(start, rows, length, D: tl.constexpr):
    return tl.load(start + rows[:, None] * D + tl.arange(0, D), rows[:, None] < length, 0.0)


@triton.jit
def _store_rows(start, rows, length, values):
    tl.store(
        start + rows[:, None] * values.shape[1] + tl.arange(0, values.shape[1]),
        values,
        rows[:, None] < length,
    )


@triton.jit
def _take(peak, total, sums, scores, values):
    new_peak = tl.maximum(peak, tl.max(scores, 1))
    weights = tl.exp2(scores - new_peak[:, None])
    shrink = tl.exp2(peak - new_peak)
    return (
        new_peak,
        total * shrink + tl.sum(weights, 1),
        tl.dot(weights.to(values.dtype), values, sums * shrink[:, None]),
    )


@triton.jit
def attention(
    q, k, v, out, length, D: tl.constexpr, CAUSAL: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    head = tl.program_id(1) * length * D
    rows = _block(0, BM)
    queries = _load_rows(q + head, rows, length, D)
    peak, total, sums = (
        tl.full((BM,), -float("inf"), tl.float32),
        tl.zeros((BM,), tl.float32),
        tl.zeros((BM, D), tl.float32),
    )
    for start in range(0, (tl.program_id(0) + 1) * BM if CAUSAL else length, BN):
        columns = start + tl.arange(0, BN)
        scores = tl.dot(queries, _load_rows(k + head, columns, length, D).T) * (LOG2E / D**0.5)
        values = _load_rows(v + head, columns, length, D)
        if CAUSAL:
            scores = tl.where(columns <= rows[:, None], scores, -float("inf"))
        peak, total, sums = _take(peak, total, sums, scores, values)
    _store_rows(out + head, rows, length, sums / total[:, None])


@triton.jit
def attention_dkdv(
    q, k, v, grad, sums, delta, dk, dv, length, D: tl.constexpr, BN: tl.constexpr, BM: tl.constexpr
):
    first = tl.program_id(1) * length
    own = _block(0, BN)
    keys = _load_rows(k + first * D, own, length, D)
    values = _load_rows(v + first * D, own, length, D)
    key_sums = tl.zeros((BN, D), tl.float32)
    value_sums = tl.zeros((BN, D), tl.float32)
    for start in range(tl.program_id(0) * BN, length, BM):
        rows = start + tl.arange(0, BM)
        queries = _load_rows(q + first * D, rows, length, D)
        grads = _load_rows(grad + first * D, rows, length, D)
        scores = tl.dot(keys, queries.T) * (LOG2E / D**0.5) - tl.load(sums + first + rows, rows < length, 0.0)
        weights = tl.where(own[:, None] <= rows, tl.exp2(scores), 0.0)
        value_sums += tl.dot(weights.to(grads.dtype), grads)
        slopes = weights * (tl.dot(values, grads.T) - tl.load(delta + first + rows, rows < length, 0.0))
        key_sums += tl.dot(slopes.to(queries.dtype), queries)
    _store_rows(dk + first * D, own, length, key_sums * D**-0.5)
    _store_rows(dv + first * D, own, length, value_sums)


@triton.jit
def attention_dq(q, k, v, grad, sums, delta, dq, length, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    first = tl.program_id(1) * length
    rows = _block(0, BM)
    queries = _load_rows(q + first * D, rows, length, D)
    grads = _load_rows(grad + first * D, rows, length, D)
    own_sums = tl.load(sums + first + rows, rows < length, 0.0)[:, None]
    own_delta = tl.load(delta + first + rows, rows < length, 0.0)[:, None]
    query_sums = tl.zeros((BM, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BM, BN):
        columns = start + tl.arange(0, BN)
        keys = _load_rows(k + first * D, columns, length, D)
        values = _load_rows(v + first * D, columns, length, D)
        weights = tl.where(
            columns <= rows[:, None], tl.exp2(tl.dot(queries, keys.T) * (LOG2E / D**0.5) - own_sums), 0.0
        )
        query_sums += tl.dot((weights * (tl.dot(grads, values.T) - own_delta)).to(keys.dtype), keys)
    _store_rows(dq + first * D, rows, length, query_sums * D**-0.5)


@triton.jit
def paged_decode(
    q,
    k,
    v,
    table,
    lengths,
    out,
    pages,
    D: tl.constexpr,
    GROUP: tl.constexpr,
    PAGE: tl.constexpr,
    BN: tl.constexpr,
):
    head = tl.program_id(0)
    rows = tl.arange(0, 16)
    queries = _load_rows(q + head * GROUP * D, rows, GROUP, D)
    length = tl.load(lengths + head)
    peak, total, sums = (
        tl.full((16,), -float("inf"), tl.float32),
        tl.zeros((16,), tl.float32),
        tl.zeros((16, D), tl.float32),
    )
    for start in range(0, length, BN):
        columns = start + tl.arange(0, BN)
        slots = tl.load(table + head * pages + columns // PAGE, columns < length, 0) * PAGE + columns % PAGE
        cells = slots[:, None] * D + tl.arange(0, D)
        scores = tl.dot(queries, tl.load(k + cells, columns[:, None] < length, 0.0).T) * (LOG2E / D**0.5)
        values = tl.load(v + cells, columns[:, None] < length, 0.0)
        peak, total, sums = _take(
            peak, total, sums, tl.where(columns < length, scores, -float("inf")), values
        )
    _store_rows(out + head * GROUP * D, rows, GROUP, sums / total[:, None])


@triton.jit
def retention(q, k, v, decays, out, length, D: tl.constexpr, BT: tl.constexpr, BV: tl.constexpr):
    head = tl.program_id(1) * length * D
    decay = tl.load(decays + tl.program_id(1))
    t = tl.arange(0, BT)
    within = tl.where(t <= t[:, None], tl.exp2((t[:, None] - t) * decay), 0.0)
    state = tl.zeros((D, BV), tl.float32)
    for start in range(0, length, BT):
        queries = _load_rows(q + head, start + t, length, D)
        keys = _load_rows(k + head, start + t, length, D)
        cells = head + (start + t)[:, None] * D + _block(0, BV)
        values = tl.load(v + cells, (start + t)[:, None] < length, 0.0)
        earlier = tl.dot(queries, state.to(keys.dtype)) * tl.exp2((t[:, None] + 1) * decay)
        tl.store(
            out + cells,
            tl.dot((tl.dot(queries, keys.T) * within).to(keys.dtype), values, earlier),
            (start + t)[:, None] < length,
        )
        faded = (values * tl.exp2((BT - 1 - t[:, None]) * decay)).to(keys.dtype)
        state = tl.dot(keys.T, faded, state * tl.exp2(decay * BT))


@triton.jit
def _load_left(x, m, k, start, BM: tl.constexpr, BK: tl.constexpr):
    rows = _block(0, BM)[:, None]
    return tl.load(x + rows * k + start + tl.arange(0, BK), rows < m, 0.0)


@triton.jit
def _load_right(w, k, start, BN: tl.constexpr, BK: tl.constexpr):
    return tl.load(w + _block(1, BN) * k + (start + tl.arange(0, BK))[:, None])


@triton.jit
def _store_result(out, m, n, sums):
    rows = _block(0, sums.shape[0])[:, None]
    tl.store(out + rows * n + _block(1, sums.shape[1]), sums, rows < m)


@triton.jit
def linear(x, w, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    sums = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        sums = tl.dot(_load_left(x, m, k, start, BM, BK), _load_right(w, k, start, BN, BK), sums)
    _store_result(out, m, n, sums)


tf32_linear = linear


@triton.jit
def swiglu(x, gate, up, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    gates = tl.zeros((BM, BN), tl.float32)
    ups = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        left = _load_left(x, m, k, start, BM, BK)
        gates += tl.dot(left, _load_right(gate, k, start, BN, BK))
        ups += tl.dot(left, _load_right(up, k, start, BN, BK))
    _store_result(out, m, n, gates * tl.sigmoid(gates) * ups)


@triton.jit
def int8_weights(x, w, scales, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    sums = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        sums += tl.dot(_load_left(x, m, k, start, BM, BK), _load_right(w, k, start, BN, BK).to(tl.bfloat16))
    _store_result(out, m, n, sums * tl.load(scales + _block(1, BN)))


@triton.jit
def int4_weights(x, w, scales, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    columns = _block(1, BN)[:, None]
    sums = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        pairs = tl.load(w + columns * (k // 2) + start // 2 + tl.arange(0, BK // 2))
        weights = (tl.interleave(pairs & 15, pairs >> 4).to(tl.int32) - 8).to(tl.bfloat16) * tl.load(
            scales + start // 128 * n + columns
        )
        sums += tl.dot(_load_left(x, m, k, start, BM, BK), weights.T)
    _store_result(out, m, n, sums)


@triton.jit
def int8_gemm(x, w, row_scales, scales, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    sums = tl.zeros((BM, BN), tl.int32)
    for start in range(0, k, BK):
        sums = tl.dot(
            _load_left(x, m, k, start, BM, BK), _load_right(w, k, start, BN, BK), sums, out_dtype=tl.int32
        )
    rows = _block(0, BM)[:, None]
    _store_result(
        out,
        m,
        n,
        sums.to(tl.float32) * tl.load(row_scales + rows, rows < m, 0.0) * tl.load(scales + _block(1, BN)),
    )


@triton.jit
def fp8_gemm(x, w, row_scales, scales, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr):
    rows = _block(0, BM)[:, None]
    sums = tl.zeros((BM, BN), tl.float32)
    for step in range(k // 128):
        scale = tl.load(row_scales + step * m + rows, rows < m, 0.0) * tl.load(
            scales + tl.program_id(1) * BN // 128 * (k // 128) + step
        )
        sums += (
            tl.dot(_load_left(x, m, k, step * 128, BM, 128), _load_right(w, k, step * 128, BN, 128)) * scale
        )
    _store_result(out, m, n, sums)


@triton.jit
def grouped_gemm(x, w, tiles, out, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    tile = tiles + tl.program_id(1) * 3
    rows = (tl.load(tile + 1) + tl.arange(0, BM))[:, None]
    exists = rows < tl.load(tile + 2)
    left = x + rows * k + tl.arange(0, BK)
    right = w + tl.load(tile) * k * n + tl.arange(0, BK)[:, None] * n + _block(0, BN)
    sums = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, k, BK):
        sums += tl.dot(tl.load(left, exists, 0.0), tl.load(right))
        left += BK
        right += BK * n
    tl.store(out + rows * n + _block(0, BN), sums, exists)


@triton.jit
def gather_gemm(x, index, w, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = _block(0, BM)[:, None]
    sources = tl.load(index + rows, rows < m, 0)
    sums = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        sums += tl.dot(
            tl.load(x + sources * k + start + tl.arange(0, BK), rows < m, 0.0),
            _load_right(w, k, start, BN, BK),
        )
    _store_result(out, m, n, sums)


@triton.jit
def sparse_convolution(x, neighbours, w, out, m, taps, N: tl.constexpr, K: tl.constexpr, BM: tl.constexpr):
    rows = _block(0, BM)[:, None]
    sums = tl.zeros((BM, N), tl.float32)
    for tap in range(taps):
        sources = tl.load(neighbours + tap * m + rows, rows < m, -1)
        weights = tl.load(w + (tap * K + tl.arange(0, K)[:, None]) * N + tl.arange(0, N))
        sums += tl.dot(tl.load(x + sources * K + tl.arange(0, K), sources >= 0, 0.0), weights)
    tl.store(out + rows * N + tl.arange(0, N), sums, rows < m)


@triton.jit
def _widened(pointers, mask, other=0.0):
    return tl.load(pointers, mask, other).to(tl.float32)


@triton.jit
def cross_entropy(logits, labels, losses, grad, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    label = tl.load(labels + row)
    peak = -float("inf")
    total = 0.0
    for start in range(0, n, BLOCK):
        c = start + tl.arange(0, BLOCK)
        x = _widened(logits + row * n + c, c < n, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(x))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(x - new_peak))
        peak = new_peak
    tl.store(losses + row, peak + tl.log(total) - tl.load(logits + row * n + label).to(tl.float32))
    for start in range(0, n, BLOCK):
        c = start + tl.arange(0, BLOCK)
        share = tl.exp(_widened(logits + row * n + c, c < n) - peak) / total
        tl.store(grad + row * n + c, tl.where(c == label, share - 1, share), c < n)


@triton.jit
def kl_divergence(student, teacher, losses, grad, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    total = 0.0
    for start in range(0, n, BLOCK):
        c = start + tl.arange(0, BLOCK)
        target = _widened(teacher + row * n + c, c < n)
        weight = tl.exp(target)
        total += tl.sum(weight * (target - _widened(student + row * n + c, c < n)))
        tl.store(grad + row * n + c, -weight, c < n)
    tl.store(losses + row, total)


@triton.jit
def add_rms_norm(x, residual, weight, total, out, n, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    cells = tl.program_id(0) * n + c
    both = _widened(x + cells, c < n) + _widened(residual + cells, c < n)
    tl.store(total + cells, both, c < n)
    tl.store(
        out + cells, both * tl.rsqrt(tl.sum(both * both) / n + EPSILON) * _widened(weight + c, c < n), c < n
    )


@triton.jit
def rms_norm_backward(x, weight, grad, weight_grads, x_grad, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    scale = _widened(weight + c, c < n)
    sums = tl.zeros((BLOCK,), tl.float32)
    for row in range(tl.program_id(0) * ROWS, (tl.program_id(0) + 1) * ROWS):
        own = _widened(x + row * n + c, c < n)
        slope = _widened(grad + row * n + c, c < n)
        inverse = tl.rsqrt(tl.sum(own * own) / n + EPSILON)
        normal = own * inverse
        tl.store(
            x_grad + row * n + c,
            (slope * scale - normal * (tl.sum(slope * scale * normal) / n)) * inverse,
            c < n,
        )
        sums += slope * normal
    tl.store(weight_grads + tl.program_id(0) * n + c, sums, c < n)


@triton.jit
def _mean(tile, n):
    return tl.sum(tile, 1, keep_dims=True) / n


@triton.jit
def layer_norm_backward(x, weight, grad, x_grad, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)[None, :]
    cells = _block(0, ROWS)[:, None] * n + c
    own = _widened(x + cells, c < n)
    centred = tl.where(c < n, own - _mean(own, n), 0.0)
    deviation = tl.sqrt(_mean(centred * centred, n) + EPSILON)
    normal = centred / deviation
    slope = _widened(grad + cells, c < n) * _widened(weight + c, c < n)
    tl.store(x_grad + cells, (slope - _mean(slope, n) - normal * _mean(slope * normal, n)) / deviation, c < n)


@triton.jit
def _compose(a1, x1, a2, x2):
    return a1 * a2, a2 * x1 + x2


@triton.jit
def linear_recurrence(gates, x, out, length, width, BT: tl.constexpr, BD: tl.constexpr):
    carry = tl.zeros((BD,), tl.float32)
    for start in range(0, length, BT):
        cells = (tl.program_id(1) * length + (start + tl.arange(0, BT))[:, None]) * width + _block(0, BD)
        decay, sums = tl.associative_scan(
            (tl.load(gates + cells).to(tl.float32), tl.load(x + cells).to(tl.float32)), 0, _compose
        )
        states = sums + decay * carry
        tl.store(out + cells, states)
        carry = tl.sum(tl.where(tl.arange(0, BT)[:, None] == BT - 1, states, 0.0), 0)


@triton.jit
def cumulative_softmax(logits, out, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)[None, :]
    cells = _block(0, ROWS)[:, None] * n + c
    x = _widened(logits + cells, c < n, -float("inf"))
    weights = tl.exp(x - tl.max(x, 1, keep_dims=True))
    tl.store(out + cells, tl.cumsum(weights, 1) / tl.sum(weights, 1, keep_dims=True), c < n)


@triton.jit
def rotary(x, cosines, sines, out, HEADS: tl.constexpr, D: tl.constexpr):
    cells = _block(0, HEADS)[:, None] * D + tl.arange(0, D)
    even, odd = tl.split(tl.reshape(tl.load(x + cells).to(tl.float32), (HEADS, D // 2, 2)))
    cosine = tl.load(cosines + _block(0, D // 2))
    sine = tl.load(sines + _block(0, D // 2))
    tl.store(
        out + cells, tl.reshape(tl.join(even * cosine - odd * sine, even * sine + odd * cosine), (HEADS, D))
    )
