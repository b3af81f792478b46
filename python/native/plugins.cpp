#include "plugins.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "../exchange/interpreter.hpp"
#include "operators.hpp"
#include "tilewright/detail/format.hpp"
#include "tilewright/detail/plugin.hpp"

namespace tilewright::python {
namespace {

namespace nb = nanobind;
using detail::Exchange;
using tilewright::detail::Definitions;
using tilewright::detail::MoreArguments;

using Definition = std::variant<Kernel, Autotuner, MessageKernel>;
using Flags = const std::vector<std::string>&;

std::vector<Definition> typed(const Definitions& definitions) {
  std::vector<Definition> all;
  for (const std::any& definition : definitions) {
    if (const auto* kernel = std::any_cast<Kernel>(&definition)) all.emplace_back(*kernel);
    if (const auto* tuner = std::any_cast<Autotuner>(&definition)) all.emplace_back(*tuner);
    if (const auto* message = std::any_cast<MessageKernel>(&definition)) all.emplace_back(*message);
  }
  return all;
}

std::vector<Definition> load_file(const Stream& /*stream*/, const std::filesystem::path& file, Flags flags) {
  return typed(tilewright::detail::load_plugin(file, flags));
}

std::vector<Definition> load_text(const Stream& /*stream*/, Name text, Flags flags) {
  return typed(tilewright::detail::load_plugin_text(text, flags));
}

// The first parameter of each call. It has the kernel's name, and whether the interpreter runs it.
struct Callee {
  Callee(Exchange& exchange, nb::handle pair) {
    exchange.call_it(nb::cast<const char*>(pair[0]));
    if (pair[1].is(Py_True)) exchange.use_interpreter();
  }
};

// A tuple of arguments, each converted by its Python type. The kernel checks them against its parameters.
class Arguments {
 public:
  Arguments(Exchange& exchange, nb::handle tuple) {
    names_.reserve(nb::len(tuple));  // The exchange keeps a pointer to a name.
    for (const nb::handle object : tuple) {
      const std::string& name = names_.emplace_back("argument " + std::to_string(names_.size() + 1));
      values_.push_back(take(exchange, object, name.c_str()));
    }
  }

  MoreArguments erased() const {
    MoreArguments all;
    all.reserve(values_.size());
    for (const Value& value : values_)
      all.push_back(std::visit([](const auto& own) { return tilewright::detail::to_argument(own); }, value));
    return all;
  }

 private:
  using Value = std::variant<std::nullopt_t, bool, int64_t, uint64_t, double, Tensor, std::vector<Tensor>,
                             std::vector<int64_t>>;

  static bool is_array(nb::handle object) { return nb::hasattr(object, "__dlpack__"); }

  static Value take(Exchange& exchange, nb::handle object, const char* name) {
    if (object.is_none()) return std::nullopt;
    if (nb::isinstance<nb::bool_>(object)) return object.is(Py_True);
    if (nb::isinstance<nb::float_>(object)) return nb::cast<double>(object);
    if (nb::isinstance<nb::int_>(object)) {
      if (int64_t number = 0; nb::try_cast(object, number)) return number;
      return detail::take<uint64_t>(exchange, object, name);
    }
    if (is_array(object)) return exchange.take(object, name);
    if (nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object)) {
      if (nb::len(object) > 0 && is_array(object[0])) return exchange.take_list(object, name);
      if (std::vector<int64_t> indices; nb::try_cast(object, indices)) return indices;
    } else if (nb::isinstance(object, nb::module_::import_("numpy").attr("generic"))) {
      if (const nb::object item = object.attr("item")(); !item.type().is(object.type()))
        return take(exchange, item, name);
    }
    exchange.refuse(object, name, "an array, a number, None, or a list of arrays or of integers");
  }

  std::vector<std::string> names_;
  std::vector<Value> values_;
};

using Sizes = std::tuple<int64_t, int64_t, int64_t>;

void launch(const Stream& stream, Callee /*callee*/, const Kernel* kernel, Sizes grid, int num_warps,
            int num_stages, bool fast_math, int occupancy, const Arguments& arguments) {
  kernel->with({num_warps, num_stages, fast_math, occupancy})
      .launch(stream, std::make_from_tuple<Grid>(grid), arguments.erased());
}

void launch_tuned(const Stream& stream, Callee /*callee*/, const Autotuner* tuner,
                  const nb::callable& grid_for, const Arguments& arguments) {
  const auto grid = [&](const Config& config) {
    detail::throw_if_exiting();
    const nb::gil_scoped_acquire held;
    return std::make_from_tuple<Grid>(nb::cast<Sizes>(grid_for(config.constants)));
  };
  tuner->launch(stream, grid, arguments.erased());
}

// The edges and the options of a message, as `Call` in _loaded_message.py has them.
struct MessageCall {
  template <class T>
  static T field(Exchange& exchange, nb::handle call, const char* name) {
    return detail::take<T>(exchange, call.attr(name), name);
  }

  MessageCall(Exchange& exchange, nb::handle call)
      : callee(exchange, call.attr("callee")),
        edges(edges_of(field<Tensor>(exchange, call, "edge_index"))),
        message(field<const MessageKernel*>(exchange, call, "message")
                    ->with({.num_sources = field<std::optional<int64_t>>(exchange, call, "num_sources"),
                            .num_targets = field<std::optional<int64_t>>(exchange, call, "num_targets"),
                            .allow_tf32 = field<bool>(exchange, call, "allow_tf32"),
                            .rng_seed = static_cast<uint64_t>(field<int64_t>(exchange, call, "rng_seed")),
                            .rng_offset = field<std::optional<Tensor>>(exchange, call, "rng_offset"),
                            .stream = exchange.stream()})) {}

  Callee callee;
  ops::Edges edges;
  MessageKernel message;
};

bool draws_random_numbers(const Stream& /*stream*/, const MessageCall& call, const Arguments& arguments) {
  return call.message.draws_random_numbers(call.edges, arguments.erased());
}

std::string explain(const Stream& /*stream*/, const MessageCall& call, const Arguments& arguments) {
  return call.message.explain(call.edges, arguments.erased());
}

std::vector<Tensor> forward(const Stream& /*stream*/, const MessageCall& call, const Arguments& arguments) {
  return call.message.forward(call.edges, arguments.erased());
}

auto record(const Stream& /*stream*/, const MessageCall& call, const Arguments& arguments) {
  const MessageRecord pass = call.message.record(call.edges, arguments.erased());
  return std::tuple(pass.results(), pass.residuals());
}

std::vector<Tensor> backward_from(const Stream& /*stream*/, const MessageCall& call,
                                  const Arguments& arguments, Arrays residuals, Arrays grads) {
  return call.message.backward_from(residuals, grads, call.edges, arguments.erased());
}

template <class Launchable>
nb::class_<Launchable> define_launchable(nb::module_& module, const char* name) {
  return nb::class_<Launchable>(module, name)
      .def_prop_ro("name", [](const Launchable& self) { return self.source().name; })
      .def_prop_ro("argument_names", [](const Launchable& self) { return self.source().argument_names; });
}

}  // namespace

void define_plugins(nb::module_& module) {
  define_launchable<Kernel>(module, "Kernel");
  define_launchable<Autotuner>(module, "Autotuner").def_prop_ro("tuned_count", [](const Autotuner& self) {
    return self.configs().front().constants.size();
  });
  nb::borrow<nb::class_<MessageKernel>>(nb::type<MessageKernel>())
      .def_prop_ro("name", &MessageKernel::name)
      .def("jvp", &MessageKernel::jvp);
  def(module, "load_file", load_file, "file", "flags");
  def(module, "load_text", load_text, "text", "flags");
  def(module, "launch", launch, "callee", "kernel", "grid", "num_warps", "num_stages", "fast_math",
      "occupancy", "arguments");
  def(module, "launch_tuned", launch_tuned, "callee", "tuner", "grid_for", "arguments");
  def(module, "draws_random_numbers", draws_random_numbers, "call", "arguments");
  def(module, "explain", explain, "call", "arguments");
  def(module, "forward", forward, "call", "arguments");
  def(module, "record", record, "call", "arguments");
  def(module, "backward_from", backward_from, "call", "arguments", "residuals", "grads");
}

}  // namespace tilewright::python
