// What the compiler makes of users' kernels: the decisions that speed depends on.
#include "backends/cpu/compiler.hpp"
#include "backends/cpu/emit.hpp"
#include "backends/cpu/plan.hpp"
#include "backends/cuda/nvrtc.hpp"
#include "backends/runtime/backend.hpp"
#include "backends/runtime/executable.hpp"
#include "examples/04_softmax.hpp"
#include "examples/09_matmul.hpp"
#include "tests/support/environment.hpp"
#include "tests/support/host_cuda.hpp"
#include "tests/support/random_kernel.hpp"
#include "tests/support/sample_kernels.hpp"

namespace tilewright::testing {
namespace {

// The source of the one kernel that `launch` compiles.
std::string source_of(Device device, const std::function<void(Device)>& launch) {
  const TemporaryFolder folder;
  const ScopedVariable dump("TILEWRIGHT_DUMP", folder.path());
  launch(device);
  const auto files = folder.files_ending(device.kind() == DeviceKind::Cuda ? ".cu" : ".cpp");
  return files.size() == 1 ? detail::read_file(files[0]).value_or("") : "not one source";
}

Tensor floats(Device device, int64_t count = 4096) { return Tensor::zeros<float>({count}, device); }

TEST(GeneratedCode, AFlatIndexBecomesRowsWithMergedUpdates) {
  for (const int features : {24, 100}) {
    const auto launch = [&](Device d) {
      spmm_atomic.launch(d, 1, Tensor::zeros<int64_t>({2, 3}, d), floats(d), floats(d), 3, features, 6144);
    };
    EXPECT_THAT(source_of(Device::cpu(), launch),
                AllOf(HasSubstr("RowReplay<"), HasSubstr("prefetch<"), Not(HasSubstr("gather(")),
                      Not(HasSubstr("atomic<Add>("))));
    EXPECT_THAT(source_of(host_cuda_device(), launch),
                AllOf(HasSubstr("load<4>"), HasSubstr("Run<Add, float, 4,"), Not(HasSubstr("barrier"))));
  }
}

TEST(GeneratedCode, AMaskOnTheFlatIndexStillLoadsEachRowNumberOnce) {
  const Kernel kernel{
      "select",
      [](tl::Ptr<const int64_t> index, tl::Ptr<const float> in, tl::Ptr<float> out, tl::Scalar<int> n) {
        auto x = tl::program_id(0) * 2048 + tl::arange(0, 2048);
        tl::store(out + x, tl::load(in + tl::load(index + x / 64, x < n) * 64 + x % 64, x < n), x < n);
      }};
  const auto launch = [&](Device d) {
    kernel.launch(d, 1, Tensor::zeros<int64_t>({2}, d), floats(d), floats(d), 100);
  };
  EXPECT_THAT(source_of(Device::cpu(), launch),
              AllOf(HasSubstr("for_vectors"), HasSubstr("prefetch<"), Not(HasSubstr("gather("))));
  EXPECT_THAT(source_of(host_cuda_device(), launch), HasSubstr("load<4>"));
}

TEST(GeneratedCode, NeighbouringThreadsScatterNeighbouringElements) {
  const Kernel kernel{"place", [](tl::Ptr<const int32_t> index, tl::Ptr<const float> in, tl::Ptr<float> out) {
                        auto x = tl::arange(0, 2048);
                        const tl::Var value = tl::load(in + x);
                        tl::store(out + tl::load(index + x), value / tl::sum(value));
                      }};
  const auto launch = [&](Device d) {
    kernel.compile(d, Tensor::zeros<int32_t>({2048}, d), floats(d), floats(d));
  };
  EXPECT_THAT(source_of(host_cuda_device(), launch),
              AllOf(HasSubstr("tw_place"), Not(HasSubstr("thread * 4"))));
}

// Rows of 32 floats, each summed over the rows that an index names.
void sum_rows(tl::Ptr<const int32_t> index, tl::Ptr<const float> in, tl::Ptr<float> out, tl::Scalar<int> n) {
  auto row = tl::expand_dims(tl::program_id(0) * 16 + tl::arange(0, 16), 1);
  auto column = tl::arange(0, 32);
  auto count = tl::load(index + row, row < n);
  tl::Var totals = tl::zeros<float>({16, 32});
  for (auto step : tl::range(n))
    totals += tl::load(in + tl::load(index + row + step, step < count) * 32 + column, step < count);
  tl::store(out + count * 32 + column, totals, row < n);
}

TEST(GeneratedCode, RowsThatALoopGathersStayInRegistersAndLeaveInWideStores) {
  const Kernel kernel{"sum_rows", sum_rows};
  const std::string source = source_of(host_cuda_device(), [&](Device d) {
    kernel.launch(d, 1, Tensor::zeros<int32_t>({16}, d), floats(d), floats(d), 1);
  });
  EXPECT_THAT(source, AllOf(HasSubstr("load<4>"), HasSubstr("TW_KERNEL(128, 1)"), Not(HasSubstr("barrier"))));
  if (!has_nvrtc()) GTEST_SKIP() << "the rest needs NVRTC";
  // No GPU has this architecture, so the result is PTX.
  EXPECT_THAT(detail::cuda::compile("sum_rows", source, 91),
              AllOf(HasSubstr("st.global.v"), Not(HasSubstr("st.global.f32"))));
}

TEST(GeneratedCode, ASmallUpdateTakesTotalsFromTheThreadsThatHoldThem) {
  const Kernel kernel{
      "add_heads", [](tl::Ptr<const int32_t> index, tl::Ptr<const float> in, tl::Ptr<float> out) {
        auto row = tl::load(index + tl::expand_dims(tl::arange(0, 4), 1));
        auto head = row * 8 + tl::arange(0, 8);
        tl::atomic_add(out + head,
                       tl::sum(tl::load(in + tl::expand_dims(head, 2) * 16 + tl::arange(0, 16)), 2),
                       tl::relaxed);
      }};
  Tensor out = floats(host_cuda_device(), 16);
  const std::string source = source_of(host_cuda_device(), [&](Device d) {
    kernel.launch(d, 1, Tensor::from<int32_t>({1, 0, 1, 1}, {4}, d),
                  Tensor::from(std::vector<float>(256, 1), {256}, d), out);
  });
  EXPECT_THAT(source, AllOf(HasSubstr("load<4>"), Not(HasSubstr("barrier"))));
  EXPECT_THAT(out.slice(0, 0, 8).to_vector<float>(), Each(16));
  EXPECT_THAT(out.slice(0, 8, 16).to_vector<float>(), Each(48));
}

TEST(GeneratedCode, AShortRowOfTotalsIsUnrolledOnTheCpu) {
  const Kernel kernel{"total", [](tl::Ptr<const float> in, tl::Ptr<float> out, tl::Scalar<int> rows,
                                  tl::Constexpr<int> WIDTH) {
                        auto column = tl::arange(0, WIDTH);
                        tl::Var totals = tl::zeros<float>(WIDTH);
                        for (auto row : tl::range(rows)) totals += tl::load(in + row * WIDTH + column);
                        tl::store(out + column, totals);
                      }};
  for (const int width : {43, 1000}) {
    const Tensor out = floats(Device::cpu(), width);
    const std::string source = source_of(Device::cpu(), [&](Device d) {
      kernel.launch(d, 1, Tensor::from(std::vector<float>(3000, 2), {3000}, d), out, 3, width);
    });
    EXPECT_EQ(source.find("for_vectors_unrolled") != std::string::npos, width == 43) << source;
    EXPECT_THAT(out.to_vector<float>(), Each(6));
  }
}

TEST(GeneratedCode, OnlyABufferThatIsNeverReadMayBypassTheCaches) {
  const Kernel kernel{"twice", [](tl::Ptr<const float> in, tl::Ptr<float> out) {
                        tl::store(out + tl::arange(0, 64), 2 * tl::load(in + tl::arange(0, 64)));
                      }};
  const Tensor x = floats(Device::cpu());
  EXPECT_THAT(source_of(Device::cpu(), [&](Device d) { kernel.launch(d, 1, x, floats(d)); }),
              HasSubstr("streams_row("));
  EXPECT_THAT(source_of(Device::cpu(), [&](Device d) { kernel.launch(d, 1, x, x); }),
              AllOf(HasSubstr("store("), Not(HasSubstr("stream"))));
}

TEST(GeneratedCode, AShortVariableIsPaddedAndNeedsNoMask) {
  const Kernel kernel{"column_sums", [](tl::Ptr<const float> in, tl::Ptr<float> out, tl::Scalar<int> rows) {
                        tl::Var total = tl::zeros<float>(3);
                        for (auto row : tl::range(rows)) total += tl::load(in + row * 3 + tl::arange(0, 3));
                        tl::store(out + tl::arange(0, 3), total);
                      }};
  EXPECT_THAT(source_of(Device::cpu(), [&](Device d) { kernel.launch(d, 1, floats(d), floats(d), 5); }),
              AllOf(HasSubstr("float tile0[4]"), HasSubstr("load(tile0 + column, All<4>())")));
}

TEST(GeneratedCode, AnOverlapSelectsPlainAtomics) {
  const auto launch = [](Device d) {
    const Tensor both = floats(d);
    spmm_atomic.launch(d, 1, Tensor::zeros<int64_t>({2, 1}, d), both, both, 1, 16, 2048);
  };
  EXPECT_THAT(source_of(Device::cpu(), launch), AllOf(HasSubstr("atomic<Add>("), Not(HasSubstr("Queue<"))));
  EXPECT_THAT(source_of(host_cuda_device(), launch), AllOf(HasSubstr("barrier"), Not(HasSubstr("Run<"))));
}

TEST(GeneratedCode, ARunTimeWidthKeepsItsRealPowerOfTwo) {
  const auto source_for = [](int columns) {
    return source_of(host_cuda_device(),
                     [&](Device d) { row_sums.launch(d, 1, floats(d), floats(d), columns, 512); });
  };
  EXPECT_THAT(source_for(100), AllOf(HasSubstr("load<4>"), HasSubstr("float tile0[4];")));
  EXPECT_THAT(source_for(602), HasSubstr("load<2>"));
  EXPECT_THAT(source_for(7), AllOf(HasSubstr("reduce_across_threads"), Not(HasSubstr("load<"))));
}

TEST(GeneratedCode, AProductOfHalvesIsPipelinedIntoWarpgroups) {
  const auto source_for = [](int rows, int stages) {
    return source_of(host_cuda_device(), [&](Device d) {
      const auto matrix = [&] { return Tensor::zeros<bf16>({64, 64}, d); };
      Kernel("matmul", tutorial::matmul_kernel<bf16>)
          .with({4, stages})
          .launch(d, 1, matrix(), matrix(), matrix(), rows, 64, 32);
    });
  };
  EXPECT_THAT(source_for(64, 4),
              AllOf(HasSubstr("multiply_in_warpgroups"), HasSubstr("start_copy<8>"),
                    HasSubstr("await_batches<1>"), HasSubstr("await_dots<1>"), HasSubstr("store<8>")));
  EXPECT_THAT(source_for(32, 1), AllOf(HasSubstr("multiply_in_warps"), HasSubstr("await_batches<0>")));
}

TEST(GeneratedCode, AScalarDivisionStaysOutsideALoop) {
  const Kernel kernel{"bands", [](tl::Ptr<float> out, tl::Scalar<int> n) {
                        auto band = tl::program_id(0) / n;
                        for (auto step : tl::range(n))
                          tl::store(out + band + step * 64 + tl::arange(0, 64), 1);
                      }};
  const std::string source =
      source_of(host_cuda_device(), [&](Device d) { kernel.launch(d, 1, floats(d), 3); });
  EXPECT_LT(source.rfind("divide("), source.find("for (int64_t"));
}

TEST(GeneratedCode, AnAdvancingPointerTileStaysContiguous) {
  const Kernel kernel{"walk", [](tl::Ptr<float> out, tl::Scalar<int> steps) {
                        tl::Var cells = out + tl::arange(0, 512);
                        for (auto step : tl::range(steps)) {
                          tl::store(cells, step);
                          cells += 512;
                        }
                      }};
  const auto launch = [&](Device d) { kernel.launch(d, 1, floats(d), 2); };
  EXPECT_THAT(source_of(Device::cpu(), launch), AllOf(HasSubstr("store("), Not(HasSubstr("scatter"))));
  EXPECT_THAT(source_of(host_cuda_device(), launch), HasSubstr("store<4>"));
}

int occurrences(const std::string& source, const std::string& text) {
  int count = 0;
  for (size_t at = source.find(text); at != std::string::npos; at = source.find(text, at + 1)) ++count;
  return count;
}

// Whether every nest over a tile ends in a loop over vectors of several lanes, whose tail is one masked
// vector. Those have no scalar loop of their own, so a nest has one fewer than its tile has axes.
auto is_vectorised(int nests, int axes) {
  return ::testing::ResultOf(
      [](const std::string& source) {
        const int vector_loops = occurrences(source, "for_vectors<") + occurrences(source, "accumulate<");
        return std::array{vector_loops, occurrences(source, "for (int32_t"),
                          occurrences(source, "for_vectors<1>") + occurrences(source, "splat<1>")};
      },
      ElementsAre(nests, nests * (axes - 1), 0));
}

TEST(GeneratedCode, TailsAreVectorsForEveryType) {
  boost::hana::unpack(detail::element_types, []<class... Tags>(Tags...) {
    const Kernel kernel{
        "tails", [](tl::Ptr<typename Tags::type>... cells, tl::Scalar<int> n) {
          auto i = tl::program_id(0) * 77 + tl::arange(0, 77);
          (tl::store(cells + 100 + i,
                     tl::where(tl::load(cells + i, i < n) != 0, tl::load(cells + i + 1, i < n), 1), i < n),
           ...);
        }};
    const auto launch = [&](Device d) {
      kernel.launch(d, 1, Tensor::zeros<typename Tags::type>({200}, d)..., 5);
    };
    // Each type has a store, and a loop in which two loads go into tiles before it.
    EXPECT_THAT(
        source_of(Device::cpu(), launch),
        AllOf(is_vectorised(2 * sizeof...(Tags), 1), Not(HasSubstr("gather(")), Not(HasSubstr("scatter("))));
  });
}

TEST(GeneratedCode, TailsAreVectorsInReductionsAlongEitherAxis) {
  const auto source_for = [](int axis, bool transposed) {
    const Kernel kernel{
        "sums", [axis](tl::View<const int8_t> in, tl::View<float> out) {
          auto sums = tl::sum(tl::exp(tl::cast<float>(tl::load(in.tile({0, 0}, {19, 19})))), axis);
          tl::store(out.tile({0}, {19}), sums);
        }};
    return source_of(Device::cpu(), [&](Device d) {
      const Tensor in = Tensor::zeros<int8_t>({11, 13}, d);
      kernel.launch(d, 1, transposed ? in.transpose(0, 1) : in, floats(d));
    });
  };
  for (const int axis : {0, 1}) {
    for (const bool transposed : {false, true}) {
      const std::string source = source_for(axis, transposed);
      // Across the contiguous axis, the totals are cleared and then added to, a vector at a time.
      const bool is_along_memory = (axis == 1) != transposed;
      EXPECT_EQ(occurrences(source, "accumulate<"), is_along_memory ? 1 : 0) << source;
      EXPECT_EQ(occurrences(source, "for_vectors<"), is_along_memory ? 1 : 3) << source;
      EXPECT_EQ(occurrences(source, "for (int32_t"), 1) << source;
      EXPECT_THAT(source, AllOf(HasSubstr("at_most("), Not(HasSubstr("gather("))));
    }
  }
}

TEST(GeneratedCode, TwoPassesDownAFewRowsShareOneLoop) {
  const Kernel kernel{"spreads", [](tl::View<const float> in, tl::Ptr<float> out) {
                        tl::Var squares = tl::zeros<float>(100);
                        for (auto first : tl::range(0, in.size(0), 4)) {
                          auto rows = in.tile({first, 0}, {4, 100});
                          auto gap = tl::where(rows.mask, tl::load(rows) - tl::sum(tl::load(rows), 0) / 4, 0);
                          squares += tl::sum(gap * gap, 0);
                        }
                        tl::store(out + tl::arange(0, 100), squares);
                      }};
  const std::string source = source_of(Device::cpu(), [&](Device d) {
    kernel.launch(d, 1, Tensor::zeros<float>({9, 70}, d), floats(d));
  });
  EXPECT_THAT(source, AllOf(HasSubstr("3 nests in one loop"), HasSubstr("where(at_most("),
                            Not(HasSubstr("iota")), Not(HasSubstr("for (int32_t"))));
  EXPECT_EQ(occurrences(source, "prefetch<1>(next"), 4) << source;
}

TEST(GeneratedCode, ABoundInAValueIsComparedInNarrowLanes) {
  const Kernel kernel{"steps", [](tl::Ptr<float> out, tl::Scalar<int64_t> n) {
                        auto i = tl::program_id(0) * 256 + tl::arange(0, 256);
                        tl::store(out + i, tl::where(i < n, 1.0F, 2.0F));
                      }};
  EXPECT_THAT(
      source_of(Device::cpu(), [&](Device d) { kernel.launch(d, 1, floats(d), 5); }),
      HasSubstr("for_vectors<" + std::to_string(detail::cpu::default_target().vector_bytes / 4) + ">"));
}

TEST(GeneratedCode, TailsAreVectorsInATransposedTile) {
  const auto source_for = [](bool from_transposed, bool to_transposed) {
    const Kernel kernel{"copy", [](tl::View<const bool> in, tl::View<bool> out) {
                          tl::store(out.tile({0, 0}, {24, 24}), !tl::load(in.tile({0, 0}, {24, 24})));
                        }};
    return source_of(Device::cpu(), [&](Device d) {
      const auto matrix = [&](bool transposed) {
        return transposed ? Tensor::zeros<bool>({13, 11}, d).transpose(0, 1)
                          : Tensor::zeros<bool>({11, 13}, d);
      };
      kernel.launch(d, 1, matrix(from_transposed), matrix(to_transposed));
    });
  };
  for (const bool to_transposed : {false, true}) {
    const auto stores_vectors = AllOf(is_vectorised(1, 2), HasSubstr("store("), Not(HasSubstr("scatter(")));
    EXPECT_THAT(source_for(to_transposed, to_transposed), AllOf(stores_vectors, Not(HasSubstr("gather("))));
    EXPECT_THAT(source_for(!to_transposed, to_transposed), AllOf(stores_vectors, HasSubstr("gather(")));
  }
}

TEST(GeneratedCode, WhatIsCostlyAndSharedIsComputedOnce) {
  const auto launch = [](Device d) {
    Kernel("softmax", tutorial::softmax_kernel).launch(d, 1, floats(d), floats(d), 4, 1000, 4096);
  };
  EXPECT_EQ(occurrences(source_of(Device::cpu(), launch), "exp("), 1);
  const std::string cuda = source_of(host_cuda_device(), launch);
  EXPECT_EQ(occurrences(cuda, "exp("), 1);
  EXPECT_EQ(occurrences(cuda, "load<4>"), 1);
  EXPECT_THAT(cuda, Not(HasSubstr("* const tile"))) << "no tile is in shared memory";
}

TEST(GeneratedCode, AHugeReductionStaysALoop) {
  const Kernel kernel{"total", [](tl::View<const float> in, tl::Ptr<float> out) {
                        tl::store(out, tl::sum(tl::load(in.tile({0}, {1 << 20}))));
                      }};
  EXPECT_THAT(source_of(host_cuda_device(), [&](Device d) { kernel.launch(d, 1, floats(d), floats(d)); }),
              AllOf(HasSubstr("TW_NO_UNROLL"), Not(HasSubstr("TW_UNROLL"))));
}

TEST(GeneratedCode, AScalarDivisorBecomesAReciprocal) {
  const Kernel kernel{"split", [](tl::Ptr<float> out, tl::Scalar<int> width) {
                        auto i = tl::program_id(0) * 512 + tl::arange(0, 512);
                        tl::store(out + i / width * width + i % width, i / width);
                      }};
  for (const Device device : {Device::cpu(), host_cuda_device()}) {
    const std::string source = source_of(device, [&](Device d) { kernel.launch(d, 1, floats(d), 7); });
    EXPECT_EQ(occurrences(source, "divide("), 1);
    EXPECT_THAT(source, AllOf(HasSubstr("umulhi("), Not(HasSubstr("modulo(")), Not(HasSubstr("scatter("))));
  }
}

TEST(GeneratedCode, AHintWidensAccessesAtALoadedOffset) {
  const auto source_for = [](int divisor) {
    const Kernel kernel{"hinted", [divisor](tl::Ptr<const int64_t> start, tl::Ptr<float> out) {
                          tl::store(out + tl::multiple_of(tl::load(start) + tl::arange(0, 512), divisor), 1);
                        }};
    return source_of(host_cuda_device(),
                     [&](Device d) { kernel.launch(d, 1, Tensor::zeros<int64_t>({1}, d), floats(d)); });
  };
  EXPECT_THAT(source_for(1), Not(HasSubstr("store<")));
  EXPECT_THAT(source_for(12), HasSubstr("store<4>"));
}

TEST(GeneratedCode, MaximaAreMergedLikeSums) {
  const Kernel kernel{
      "scatter_max", [](tl::Ptr<const int64_t> rows, tl::Ptr<const f16> in, tl::Ptr<f16> out) {
        auto n = tl::expand_dims(tl::arange(0, 64), 1);
        auto f = tl::arange(0, 32);
        tl::atomic_max(out + tl::load(rows + n) * 32 + f, tl::load(in + n * 32 + f), tl::relaxed);
      }};
  const auto launch = [&](Device d) {
    kernel.launch(d, 1, Tensor::zeros<int64_t>({64}, d), Tensor::zeros<f16>({2048}, d),
                  Tensor::zeros<f16>({32}, d));
  };
  EXPECT_THAT(source_of(Device::cpu(), launch), HasSubstr("RowReplay<Maximum"));
  EXPECT_THAT(source_of(host_cuda_device(), launch), HasSubstr("Run<Maximum"));
}

TEST(GeneratedCode, UsersTextStaysOutOfIt) {
  const Kernel kernel{"a b\"; $(x)\n#error ../", [](tl::Ptr<float> out) {
                        tl::check(tl::load(out) == 0, "\n#error secret");
                        tl::if_(tl::load(out) != 0, [] { tl::device_print("\n#error secret"); });
                        tl::store(out, 1);
                      }};
  for (const Device device : {Device::cpu(), host_cuda_device()}) {
    const Tensor out = floats(device, 1);
    EXPECT_THAT(source_of(device, [&](Device d) { kernel.launch(d, 1, out); }),
                AllOf(HasSubstr("tw_a_b_"), Not(HasSubstr("#error")), Not(HasSubstr("secret"))));
    EXPECT_THAT(out.to_vector<float>(), ElementsAre(1));
  }
}

// Compiles for a target that this CPU may lack, and runs the interpreter instead.
class CompileOnlyBackend final : public detail::Backend {
 public:
  explicit CompileOnlyBackend(const detail::cpu::Target& target)
      : Backend(DeviceKind::Cpu, 0), target_(target) {}

  std::string description() const override { return target_.name; }

  std::unique_ptr<detail::Executable> compile(const detail::Specialization& kernel) override {
    detail::nest::Program program = detail::cpu::lower_for_cpu(kernel.function, kernel.facts);
    bytes +=
        detail::cpu::compile(
            program.name,
            detail::cpu::library_source({{{"module", detail::cpu::emit(program, target_.vector_bytes)}}}),
            target_)
            .code.size();
    return detail::interpreter_backend().compile(kernel);
  }

  size_t bytes = 0;

 private:
  const detail::cpu::Target& target_;
};

TEST(GeneratedCode, CompilesForTheWidestAndTheOldestTarget) {
  for (const detail::cpu::Target* target :
       {&detail::cpu::targets().front(), &detail::cpu::targets().back()}) {
    CompileOnlyBackend backend(*target);
    for (unsigned seed = 0; seed < 4; ++seed) run_random_kernel(seed, Device(backend));
    EXPECT_GT(backend.bytes, 0) << target->name;
  }
}

}  // namespace
}  // namespace tilewright::testing
