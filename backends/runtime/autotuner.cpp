#include "tilewright/autotuner.hpp"

#include <cmath>

#include "backends/runtime/cache.hpp"
#include "backends/runtime/kernel_state.hpp"
#include "backends/runtime/sandbox.hpp"
#include "tilewright/detail/format.hpp"
#include "tilewright/detail/plugin.hpp"

namespace tilewright {
namespace {

using namespace detail;

// A configuration is timed this often, or for this long.
constexpr int kMostTrials = 20;
constexpr double kTrialSeconds = 0.02;

// Sizes within one power of two are of one class.
Word size_class(const Shape& sizes) {
  Word word = 1;
  for (const int64_t size : sizes)
    word = word << 7 | static_cast<Word>(std::bit_width(static_cast<uint64_t>(size)));
  return word;
}

Word tensor_class(const Tensor& tensor) {
  return size_class(tensor.shape()) << 4 | static_cast<Word>(tensor.dtype());
}

// The caller's arguments, then a configuration's constants.
class FullArguments {
 public:
  FullArguments(std::span<const Argument> arguments, const Config& config)
      : count_(arguments.size() + config.constants.size()) {
    std::ranges::transform(config.constants, std::ranges::copy(arguments, all_.begin()).out,
                           to_argument<int64_t>);
  }

  operator std::span<const Argument>() const { return {all_.data(), count_}; }

 private:
  std::array<Argument, kMaxArguments> all_;
  size_t count_;
};

}  // namespace

class Autotuner::State {
 public:
  State(std::shared_ptr<KernelState> kernel, std::vector<Config> configs)
      : kernel_(std::move(kernel)), configs_(std::move(configs)) {
    const std::vector<ParameterType>& parameters = kernel_->source.parameters;
    if (configs_.empty()) fail(ErrorKind::Value, "{}: an Autotuner needs at least one Config", name());
    if (parameters.size() > kMaxArguments)
      fail(ErrorKind::Kernel, "{}: has more than {} parameters", name(), kMaxArguments);
    const size_t count = configs_[0].constants.size();
    const auto is_constexpr = [](const ParameterType& type) { return type.kind == ParameterKind::Constexpr; };
    if (count > parameters.size() || !std::ranges::all_of(std::span(parameters).last(count), is_constexpr))
      fail(ErrorKind::Type, "{}: a Config has {} constants, so its last {} parameters must be Constexprs",
           name(), count, count);
    for (const Config& config : configs_) {
      if (config.constants.size() != count)
        fail(ErrorKind::Value, "{}: one Config has {} constants, and another {}", name(), count,
             config.constants.size());
    }
  }

  const KernelSource& source() const { return kernel_->source; }
  const std::vector<Config>& configs() const { return configs_; }

  struct Call {
    const Stream& stream;
    const GridFunction& grid;
    std::span<const Argument> arguments;
  };

  const Config& launch(const Call& call) {
    if (const size_t wanted = kernel_->source.parameters.size() - configs_[0].constants.size();
        call.arguments.size() != wanted)
      fail(ErrorKind::Type, "{}: takes {} arguments beside those that are tuned, but {} were given", name(),
           wanted, call.arguments.size());
    Backend& backend = call.stream.device().backend();
    const Grid grid = call.grid(configs_[0]);

    // The device, then what the file on disk is keyed by too.
    std::array<Word, 3 + kMaxArguments> words;
    size_t count = 0;
    words[count++] = reinterpret_cast<Word>(&backend);
    words[count++] = backend.kind() == DeviceKind::Cpu ? get_num_threads() : 0;
    words[count++] = size_class({grid.x, grid.y, grid.z});
    for (size_t n = 0; n < call.arguments.size(); ++n) {
      const Argument& argument = call.arguments[n];
      const bool is_constant = kernel_->source.parameters[n].kind == ParameterKind::Constexpr;
      words[count++] = !argument.tensors().empty() ? tensor_class(argument.tensors()[0])
                       : is_constant               ? argument.word
                                                   : 0;
    }
    const std::span<const Word> key(words.data(), count);

    const size_t* choice = choices_.find(key);
    if (choice == nullptr) {
      const bool can_time = backend.kind() != DeviceKind::Interpreter && !call.stream.is_capturing();
      if (!can_time || configs_.size() == 1) return run_first_that_fits(call);
      call.stream.synchronize();  // so that a failed check from here on is a trial's own
      try {
        choice = &choices_.find_or_make(
            key, [&] { return std::make_unique<size_t>(choose(call, key.subspan(1))); });
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::Index) throw;
        return run_first_that_fits(call);  // which fails the check as an untuned launch would
      }
    }
    run(call, configs_[*choice]);
    return configs_[*choice];
  }

 private:
  const std::string& name() const { return kernel_->source.name; }

  void run(const Call& call, const Config& config) {
    kernel_->launch(call.stream, call.grid(config), config.options, FullArguments(call.arguments, config));
  }

  // Calls `action(n)` for each configuration until it returns true. One that is refused, as too large a tile
  // is, does not count, unless all are.
  void for_each_config(const std::function<bool(size_t)>& action) const {
    std::exception_ptr first_refusal;
    size_t refused = 0;
    for (size_t n = 0; n < configs_.size(); ++n) {
      try {
        if (action(n)) return;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::Kernel) throw;
        if (refused++ == 0) first_refusal = std::current_exception();
      }
    }
    if (refused == configs_.size()) std::rethrow_exception(first_refusal);
  }

  const Config& run_first_that_fits(const Call& call) {
    size_t last = 0;
    for_each_config([&](size_t n) {
      run(call, configs_[last = n]);
      return true;
    });
    return configs_[last];
  }

  size_t choose(const Call& call, std::span<const Word> sizes) {
    const Device device = call.stream.device();
    std::string key = format("tuning for {} at {}\n", device.description(), join(sizes));
    std::vector<int> written;
    for_each_config([&](size_t n) {
      key +=
          format("{} warps, {} stages, {}, {}, {}\n", configs_[n].options.warps, configs_[n].options.stages,
                 configs_[n].options.fast_math, configs_[n].options.occupancy, join(configs_[n].constants));
      const FullArguments arguments(call.arguments, configs_[n]);
      const TracedKernel& traced =
          kernel_->trace_for(BoundArguments(kernel_->source, device, arguments).bindings());
      written.insert(written.end(), traced.written().begin(), traced.written().end());
      key += short_hash(ir::print(traced.function()));
      return false;
    });
    if (device.backend().is_recording()) return search(call, written);  // which shows it each configuration
    return std::stoul(find_or_tune(name(), key, [&] { return std::to_string(search(call, written)); }));
  }

  size_t search(const Call& call, std::span<const int> written) {
    Backend& backend = call.stream.device().backend();
    const Sandbox sandbox(call.stream, call.arguments, written);
    std::pair<double, size_t> best{std::numeric_limits<double>::infinity(), 0};
    for_each_config([&](size_t n) {
      const auto is_alike = [&](const Config& other) { return other.constants == configs_[n].constants; };
      const bool has_warps = backend.kind() == DeviceKind::Cuda;
      if (!has_warps && std::ranges::any_of(std::span(configs_).first(n), is_alike) &&
          std::isfinite(best.first))
        return false;
      const auto trial = [&] {
        sandbox.reset();
        return backend.seconds_for(
            [&] {
              run({call.stream, call.grid, sandbox.arguments()}, configs_[n]);
            },
            call.stream.handle());
      };
      trial();  // which compiles
      backend.await_compiles();
      double spent = 0;
      for (int trials = 0; trials < kMostTrials && spent < kTrialSeconds; ++trials) {
        const double seconds = trial();
        spent += seconds;
        best = std::min(best, {seconds, n});
      }
      return false;
    });
    return best.second;
  }

  std::shared_ptr<KernelState> kernel_;
  std::vector<Config> configs_;
  LookupTable<size_t> choices_;
};

int64_t Config::operator[](size_t n) const {
  if (n >= constants.size())
    fail(ErrorKind::Index, "config[{}] was asked for, but it has {} constants", n, constants.size());
  return constants[n];
}

std::vector<Config> all_configs(const std::vector<std::vector<int64_t>>& constants,
                                const std::vector<int>& warps, const std::vector<int>& stages) {
  std::vector<Config> configs;
  configs.reserve(warps.size() * stages.size());
  for (const int count : warps) {
    for (const int depth : stages) configs.emplace_back(std::vector<int64_t>(), LaunchOptions{count, depth});
  }
  for (const std::vector<int64_t>& values : constants) {
    std::vector<Config> longer;
    for (const Config& config : configs) {
      for (const int64_t value : values) longer.emplace_back(config).constants.push_back(value);
    }
    configs = std::move(longer);
  }
  return configs;
}

Autotuner::Autotuner(const Kernel& kernel, std::vector<Config> configs) {
  if (kernel.options_ != LaunchOptions{.fast_math = kernel.options_.fast_math})
    fail(ErrorKind::Value,
         "{}: an Autotuner takes the warps and the stages from each Config, and not from Kernel::with",
         kernel.name());
  for (Config& config : configs) {
    config.options.fast_math |= kernel.options_.fast_math;
    kernel.with(config.options);  // which checks them
  }
  state_ = std::make_shared<State>(kernel.state_, std::move(configs));
  announce(*this);
}

const KernelSource& Autotuner::source() const { return state_->source(); }
const std::vector<Config>& Autotuner::configs() const { return state_->configs(); }

const Config& Autotuner::launch_erased(const Stream& stream, const GridFunction& grid,
                                       std::span<const Argument> arguments) const {
  return state_->launch({stream, grid, arguments});
}

}  // namespace tilewright
