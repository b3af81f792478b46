#include "backends/cuda/start_loads_early.hpp"

#include <algorithm>
#include <set>

#include "backends/cuda/load_buffer.hpp"
#include "backends/cuda/tuning.hpp"

namespace tilewright::detail::cuda {

void start_loads_early(nest::Program& program, int threads) {
  // These have other uses for shared memory.
  if (nest::contains<nest::Dot>(program.body) || std::ranges::any_of(program.buffers, &nest::Buffer::scratch))
    return;
  nest::Block rewritten;
  int64_t start = 0;  // of the statements that a copy may pass
  int64_t bytes_left = kFreeSharedBytesForAThread * threads;
  std::set<int> cached;  // buffers that have been read

  const auto start_early = [&](nest::Expr load, nest::Nest& nest) {
    const auto buffer = static_cast<int>(load->number);
    if (program.buffers[buffer].written || program.buffers[buffer].is_private() || cached.contains(buffer) ||
        std::ranges::any_of(load->operands, &nest::Node::reads_memory) ||
        std::none_of(rewritten.begin() + start, rewritten.end(), combines_threads))
      return;
    const std::optional<nest::Footprint> footprint = nest::footprint_of(program.builder, load, nest.extents);
    if (!footprint || !can_copy_async(program, *footprint)) return;
    const int64_t bytes = footprint->extents.product() * size_of(load->type);
    if (footprint->extents.product() < threads || bytes > bytes_left) return;
    bytes_left -= bytes;
    const nest::Nest fill = fill_new_buffer(program, *footprint, nest.where);
    rewritten.emplace(rewritten.begin() + start++, fill);
    const nest::Expr read = read_buffer(program, fill.target->buffer, load, *footprint);
    for (nest::Expr* root : nest.roots()) *root = program.builder.substitute(*root, {{load, read}});
  };
  for (nest::Statement& statement : program.body) {
    auto* nest = std::get_if<nest::Nest>(&statement);
    if (nest != nullptr) {
      for (const nest::Expr load : nest->loads()) start_early(load, *nest);
    }
    std::ranges::copy(statement.read_buffers(), std::inserter(cached, cached.end()));
    const bool can_be_passed =
        nest != nullptr ? nest->effect != nest::Effect::Check : combines_threads(statement);
    rewritten.push_back(std::move(statement));
    if (!can_be_passed) start = std::ssize(rewritten);
  }
  program.body = std::move(rewritten);
}

}  // namespace tilewright::detail::cuda
