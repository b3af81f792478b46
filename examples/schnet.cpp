// SchNet's continuous-filter convolution as an energy, trained on forces. The forces are a first derivative,
// so their loss needs a second. One network gives the forces that another learns.
#include <numbers>

#include "support/command_line.hpp"
#include "support/compare.hpp"
#include "support/random.hpp"

namespace tw = tilewright;
namespace mp = tilewright::messages;

namespace {

constexpr int64_t kSide = 6;
constexpr int64_t kAtoms = kSide * kSide * kSide;
constexpr int64_t kGaussians = 16;
constexpr int64_t kFeatures = 32;
constexpr double kCutoff = 1.8;
constexpr int kSteps = 150;

// The energy of each atom. The positions come twice, as those of the sources and of the targets.
const tw::MessageKernel energy{
    "energy", [](mp::Source<float> from, mp::Target<float> to, mp::Source<float> x,
                 mp::Parameter<float> centres, mp::Parameter<float> first, mp::Parameter<float> second) {
      auto distance = mp::sqrt(mp::sum((from - to) * (from - to), 0));
      auto gaussians = mp::exp(-10 * (distance - centres) * (distance - centres));
      auto filter = mp::matmul(mp::softplus(mp::matmul(gaussians, first)) - std::numbers::ln2, second);
      auto envelope = 0.5 * (mp::cos(distance * (std::numbers::pi / kCutoff)) + 1);
      return mp::sum(mp::silu(mp::aggregate(x * filter * envelope)), 0);
    }};

// It takes the gradient of the energies, and then their arguments, of which the last two are trained.
const tw::MessageKernel slopes = energy.with_respect_to({0, 1}).vjp().with_respect_to({5, 6});

using Floats = std::vector<float>;

// A jittered lattice, with an edge each way between atoms within the cut-off.
struct Molecule {
  Molecule(tw::Device device, examples::Random& random)
      : positions(examples::uniform({kAtoms, 3}, -0.2F, 0.2F, random).to_vector<float>()) {
    for (int64_t atom = 0; atom < kAtoms; ++atom) {
      for (int64_t axis = 0, rest = atom; axis < 3; ++axis, rest /= kSide)
        positions[3 * atom + axis] += static_cast<float>(rest % kSide);
    }
    std::vector<int64_t> pairs;
    for (int64_t n = 0; n < kAtoms * kAtoms; ++n) {
      const float* a = &positions[n / kAtoms * 3];
      const float* b = &positions[n % kAtoms * 3];
      if (a != b && std::hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]) < kCutoff)
        pairs.insert(pairs.end(), {n % kAtoms, n / kAtoms});
    }
    graph.emplace(tw::Tensor::from(pairs, {pairs.size() / 2, 2}, device).transpose(0, 1), kAtoms, kAtoms);
  }

  Floats positions;
  std::optional<tw::Graph> graph;
};

// A matrix on the host, with Adam's moments.
struct Weights {
  Weights(int64_t rows, examples::Random& random)
      : shape{rows, kFeatures},
        values(examples::uniform(shape, -0.4F, 0.4F, random).to_vector<float>()),
        mean(values.size()),
        square(values.size()) {}

  void update(const Floats& gradient) {
    for (size_t n = 0; n < values.size(); ++n) {
      mean[n] += 0.1F * (gradient[n] - mean[n]);
      square[n] += 0.01F * (gradient[n] * gradient[n] - square[n]);
      values[n] -= 0.01F * mean[n] / (std::sqrt(square[n]) + 1e-8F);
    }
  }

  tw::Shape shape;
  Floats values;
  Floats mean;
  Floats square;
};

// The slope of the energy at an atom is the sum of those at both ends.
Floats forces_of(const tw::MessageRecord& pass) {
  Floats forces = pass.results()[0].to_vector<float>();
  std::ranges::transform(forces, pass.results()[1].to_vector<float>(), forces.begin(),
                         [](float a, float b) { return -a - b; });
  return forces;
}

bool schnet(const examples::CommandLine& arguments) {
  const tw::Device device = arguments.device();
  examples::Random random(1);
  const Molecule molecule(device, random);
  std::printf("molecule:  %ld atoms, %ld edges\n", kAtoms, molecule.graph->num_edges());
  examples::print_device(device);
  const tw::Tensor positions = tw::Tensor::from(molecule.positions, {kAtoms, 3}, device);
  const tw::Tensor x = examples::uniform({kAtoms, kFeatures}, -1, 1, random).to(device);
  const tw::Tensor centres = examples::uniform({kGaussians}, 0.5F, kCutoff, random).to(device);
  const tw::Tensor ones = tw::Tensor::from(Floats(kAtoms, 1), {kAtoms}, device);
  using Network = std::array<Weights, 2>;
  const auto run = [&](const Network& network) {
    const auto matrix = [&](int n) { return tw::Tensor::from(network[n].values, network[n].shape, device); };
    return slopes.record(*molecule.graph, ones, positions, positions, x, centres, matrix(0), matrix(1));
  };
  const Floats wanted = forces_of(run({Weights(kGaussians, random), Weights(kFeatures, random)}));

  Network student{Weights(kGaussians, random), Weights(kFeatures, random)};
  std::vector<double> losses;
  for (int step = 0; step <= kSteps; ++step) {
    const tw::MessageRecord pass = run(student);
    Floats excess = forces_of(pass);
    double& loss = losses.emplace_back(0);
    for (size_t n = 0; n < excess.size(); ++n) {
      excess[n] = wanted[n] - excess[n];
      loss += excess[n] * excess[n] / static_cast<double>(excess.size());
    }
    const tw::Tensor grad = tw::Tensor::from(excess, {kAtoms, 3}, device);
    const std::vector<tw::Tensor> gradients = pass.backward({grad, grad});
    for (size_t n = 0; n < student.size(); ++n) student[n].update(gradients[n].to_vector<float>());
    if (step % 50 == 0) std::printf("step %3d:  the mean squared error of the forces is %.3g\n", step, loss);
  }
  const bool has_learnt = losses.back() < losses.front() / 20;
  std::printf("training:  %s; the error fell by a factor of %.0f\n", has_learnt ? "right" : "WRONG",
              losses.front() / losses.back());
  return has_learnt;
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run(argc, argv, {.usage = "schnet [--device D]"}, schnet);
}
