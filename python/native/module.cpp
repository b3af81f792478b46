// tilewright._native
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/variant.h>

#include "messages.hpp"
#include "operators.hpp"
#include "plugins.hpp"

namespace tilewright::python {
namespace {

auto read(const Stream& /*stream*/, const std::filesystem::path& path, bool relabel,
          const std::vector<Column>& columns, std::optional<int64_t> skip_rows, bool undirected,
          bool bipartite) {
  const EdgeList file = read_graph(path, {relabel, columns, skip_rows, undirected, bipartite});
  std::string labels;  // as bytes, since they need not be UTF-8
  for (const std::string& label : file.labels) labels += label + '\n';
  return std::tuple(file.edge_index, file.edge_weight, file.num_sources, file.num_targets,
                    Tensor::from(std::vector<uint8_t>(labels.begin(), labels.end()), {labels.size()}));
}

// Each first takes over torch's settings, so that the latest change counts.
void define_runtime(nanobind::module_& module) {
  def(
      module, "synchronize", +[](const Stream&, Name device) { Device::parse(device).synchronize(); },
      "device");
  def(
      module, "get_num_threads", +[](const Stream&) { return get_num_threads(); });
  def(
      module, "set_num_threads", +[](const Stream&, int count) { set_num_threads(count); }, "count");
  def(
      module, "is_deterministic", +[](const Stream&) { return is_deterministic(); });
  def(
      module, "set_deterministic", +[](const Stream&, bool on) { set_deterministic(on); }, "on");
  def(
      module, "compile_stats", +[](const Stream&) {
        const auto [compiled, loaded, tuned] = compile_stats();
        return std::tuple(compiled, loaded, tuned);
      });
}

}  // namespace
}  // namespace tilewright::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace tilewright::python;
  def(module, "Graph", make_graph, "edge_index", "num_sources", "num_targets");
  def(module, "record_use", record_use, "edge_index");
  module.def("keep_with_graph", keep_with_graph);
  def(module, "read_graph", tilewright::python::read, "path", "relabel", "columns", "skip_rows", "undirected",
      "bipartite");
  define_operators(module);
  define_gradients(module);
  define_messages(module);
  define_plugins(module);
  define_runtime(module);
}
