// The sizes at which an operator's calls reach all of its shape-generic kernels.
#include "tilewright/detail/samples.hpp"

#include "kernels/samples/calls.hpp"
#include "kernels/support/copy.hpp"
#include "tilewright/detail/format.hpp"
#include "tilewright/ops.hpp"
#include "tilewright/precompile.hpp"

namespace tilewright::detail {
namespace {

DType parse_dtype(std::string_view list, std::string_view name, std::initializer_list<DType> choices) {
  for (const DType type : choices) {
    if (to_string(type) == name) return type;
  }
  fail(ErrorKind::Value, "{} has '{}', but there are only {}", list, name, join(choices));
}

// Any operator copies what it cannot view as rows, and results that it has worked out in another type.
void sample_copies(const SampleInputs& in) {
  const DType sum_type = is_half(in.type) ? DType::F32 : is_floating(in.type) ? in.type : DType::I64;
  for (const auto& [to, from] : {std::pair(in.type, in.type),
                                 {in.type, sum_type},
                                 {in.index_type, in.index_type},
                                 {DType::I32, in.index_type}}) {
    const auto strided = [&](DType type) { return in.zeros(type, {4, 8}).slice(1, 0, 4); };
    copy(in.device, in.zeros(to, {4}), in.zeros(from, {4}));
    copy(in.device, strided(to), strided(from));
    fill(in.device, strided(to));
    fill(in.device, strided(to).select(1, 0));
  }
}

// What sorting and counting edges launch only from some size up.
void sample_long_scans(const SampleInputs& in) {
  for (const DType type : {DType::I32, DType::I64}) ops::cumsum(in.zeros(type, {4096}));
  ops::sort(in.zeros(DType::I32, {4}), {.key_limit = 1000});
}

}  // namespace

void sample_operator(std::string_view name, Device device, DType type, DType index_type) {
  const auto call = [&](int64_t width, int64_t nodes, int64_t edges) {
    call_operator(name, {device, type, index_type, width, nodes, edges});
  };
  const auto is = [&](std::string_view family) { return name.starts_with(family); };
  for (const int64_t width : {1, 16, 128}) {
    call(width, 2, 4);
    // Some operators treat long segments, long indices or many positions in another way.
    if (is("segment_") || is("grouped_matmul")) call(width, 4, is("segment_reduce") ? 160 : 640);
    if (is("index_add") || is("group_norm")) call(width, 4, 128);
  }
  call(0, 2, 4);
  if (is("group_norm")) call(1, 1, 1);
  // The shares of a long segment are added up as rows of K * N.
  if (name.ends_with("matmul_backward")) call(4, 2, 640);
  if (is("gat_aggregate")) {
    for (const int64_t channels : {1024, 1040}) call(channels, 1, 1);
  }
  if (is("index_add")) call(1, 1 << 14, 1 << 11);
  if (is("cumsum")) {
    call(1, 1, 4096);
    call_operator(name, {device, is_half(type) ? DType::F32 : type, index_type, 1, 1, 4096});
  }
  if (is("random_walk")) call(1, 40, 8);
  sample_copies({device, type, index_type, 1});
  sample_long_scans({device, type, index_type, 1});
}

void add_samples(std::string_view name, std::string_view type, std::string_view index_type) {
  add_samples(Coverage::ShapeGeneric, [name = std::string(name), type = std::string(type),
                                       index_type = std::string(index_type)](Device device) {
    using enum DType;
    sample_operator(
        name, device,
        parse_dtype("DTYPES", type, {F32, F64, F16, BF16, Bool, I8, I16, I32, I64, U8, U16, U32, U64}),
        parse_dtype("INDEX_DTYPES", index_type, {I32, I64}));
  });
}

}  // namespace tilewright::detail
