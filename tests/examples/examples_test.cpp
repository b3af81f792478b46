// The tutorials and the spmm example, run as programs.
#include "tests/examples/run_example.hpp"

namespace tilewright::testing {
namespace {

namespace fs = std::filesystem;

class Examples : public ExampleTest {};

RUN_ON(Examples, "cpu", "gpu");

TEST_P(Examples, TutorialsAreRight) {
  for (const char* name : {"01_vector_add", "02_row_sums", "03_atomic_spmm", "04_softmax", "05_layer_norm",
                           "06_dropout", "07_histogram", "08_message_passing", "09_matmul", "10_attention"})
    EXPECT_THAT(output_of(name), AllOf(HasSubstr(": right"), Not(HasSubstr("WRONG"))));
}

TEST_P(Examples, SpmmRunsOnAGeneratedGraph) {
  EXPECT_THAT(output_of("spmm"), AllOf(HasSubstr("10000 targets, 200000 edges"), HasSubstr("32 of f32"),
                                       HasSubstr("right;"), HasSubstr("GB/s")));
}

TEST_P(Examples, SpmmMultipliesARectangularMatrix) {
  const TemporaryFolder folder("a $(folder)");
  const fs::path graph = folder.path() / "a.mtx";
  const fs::path x = folder.path() / "x.npy";
  const fs::path y = folder.path() / "y.npy";
  detail::replace_file(graph,
                       "%%MatrixMarket matrix coordinate real general\n2 3 3\n1 1 2\n1 3 0.5\n2 2 -1\n");
  for (const DType type : {DType::F16, DType::F32, DType::F64}) {
    write_npy(x, from_doubles({1, 2, 3, 4, 5, 6}, type, {3, 2}, Device::cpu()));
    output_of("spmm", {graph, "--input", x, "--output", y});
    EXPECT_EQ(read_npy(y).dtype(), type);
    EXPECT_EQ(read_npy(y).shape(), Shape(2, 2));
    EXPECT_THAT(doubles_of(read_npy(y)), ElementsAre(4.5, 7, -3, -4));
  }
}

TEST_P(Examples, SpmmIsRightOnRealGraphs) {
  if (!real_graphs()) GTEST_SKIP() << "TILEWRIGHT_DATA_DIR has no graphs";
  const fs::path graphs = *real_graphs();
  EXPECT_THAT(output_of("spmm", {graphs / "email-Enron.txt.gz"}),
              AllOf(HasSubstr("36692 targets, 367662 edges"), HasSubstr("right;")));
  EXPECT_THAT(output_of("spmm", {graphs / "citeseer.cites", "--relabel"}),
              AllOf(HasSubstr("3327 targets, 4732 edges"), HasSubstr("right;")));
  EXPECT_THAT(output_of("spmm", {graphs / "p2p-Gnutella31.mtx", "--features=7"}),
              AllOf(HasSubstr("147892 weighted edges"), HasSubstr("right;")));
}

TEST(SpmmExample, TakesTheOptionsOfTheReader) {
  const TemporaryFolder folder;
  const std::string graph = folder.path() / "ratings.csv";
  detail::replace_file(graph, "7,7\nuser,movie,stars,when\n0,3,2,9\n1,2,4,9\n");
  EXPECT_THAT(run_example("spmm", {graph, "--skip-rows=1", "--columns=user,1,stars", "--bipartite"}).output,
              HasSubstr("2 sources, 4 targets, 2 weighted edges"));
  EXPECT_THAT(run_example("spmm", {graph, "--skip_rows=2", "--columns=0,1", "--undirected"}).output,
              HasSubstr("4 sources, 4 targets, 4 edges"));
}

TEST(SpmmExample, BadInputIsNamedAndLeavesTheOutputAlone) {
  const TemporaryFolder folder;
  const auto file = [&](const char* name, const char* content) {
    detail::replace_file(folder.path() / name, content);
    return (folder.path() / name).string();
  };
  const std::string graph = file("graph.txt", "0 1\n1 2\n");
  const std::string output = file("y.npy", "precious");
  const std::string short_x = folder.path() / "short.npy";
  write_npy(short_x, Tensor::zeros<float>({2, 4}));

  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{folder.path() / "absent.txt"}, "No such file"},
      {{file("damaged.txt", "0 1\n1\n")}, "damaged.txt:2:"},
      {{file("sparse.txt", "0 1000000000000\n")}, "--relabel"},
      {{graph, "--input", short_x},
       "has shape [2, 4], but X must be a matrix or a vector with a row for each of the graph's 3 sources"},
      {{graph, "--input", graph}, "graph.txt"},
      {{graph, "--input", short_x, "--features", "4"}, "not both"},
      {{graph, "--features", "-4"}, "--features is '-4'"},
      {{graph, "--device", "tpu"}, "unknown device 'tpu'"},
      {{graph, "--verbose"}, "unexpected argument '--verbose'"}};
  for (auto [arguments, cause] : cases) {
    arguments.insert(arguments.end(), {"--output", output});
    const detail::ProcessResult result = run_example("spmm", arguments);
    EXPECT_TRUE(result.failed);
    EXPECT_THAT(result.output, AllOf(HasSubstr("error: "), HasSubstr(cause)));
    EXPECT_EQ(detail::read_file(output), "precious");
  }
}

}  // namespace
}  // namespace tilewright::testing
