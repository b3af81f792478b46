// Public graphs and format samples, from the folder that TILEWRIGHT_DATA_DIR names.
#include <algorithm>
#include <iterator>

#include "tests/kernels/io/files.hpp"

namespace tilewright::test {
namespace {

using testing::HasSubstr;

class RealFiles : public FileTest {
 protected:
  void SetUp() override {
    FileTest::SetUp();
    const char* folder = std::getenv("TILEWRIGHT_DATA_DIR");
    if (folder == nullptr || !std::filesystem::is_directory(folder)) {
      GTEST_SKIP() << "TILEWRIGHT_DATA_DIR does not name a folder";
    }
    data_ = folder;
  }

  EdgeList graph(const std::string& name, bool relabel = false) const {
    return read_graph(data_ / name, {relabel});
  }

  std::vector<std::string> words_of(const std::string& name) const {
    std::istringstream text(describe(graph(name)));
    return {std::istream_iterator<std::string>(text), {}};
  }

 private:
  std::filesystem::path data_;
};

TEST_F(RealFiles, HaveTheirPublishedSizes) {
  const struct {
    const char* name;
    bool relabel;
    int64_t nodes;
    int64_t edges;
    bool weighted;
  } files[] = {
      {"graphs/cora.cites", false, 1155074, 5429, false},
      {"graphs/cora.cites", true, 2708, 5429, false},
      {"graphs/citeseer.cites", true, 3327, 4732, false},
      {"graphs/cora.mtx", false, 2708, 13264, true},
      {"graphs/pubmed.mtx", false, 19717, 88651, true},
      {"graphs/email-Enron.txt.gz", false, 36692, 367662, false},
      {"graphs/facebook_combined.txt.gz", false, 4039, 88234, false},
      {"graphs/git_edges.csv", false, 37700, 289003, false},
      {"graphs/git_edges.csv", true, 37700, 289003, false},
      {"graphs/p2p-Gnutella31.mtx", false, 62586, 147892, true},
      {"mtx/karate.mtx", false, 34, 156, false},
      {"mtx/west0067.mtx", false, 67, 294, true},
  };
  for (const auto& file : files) {
    SCOPED_TRACE(file.name);
    const EdgeList edges = graph(file.name, file.relabel);
    EXPECT_EQ(edges.num_sources, file.nodes);
    EXPECT_EQ(edges.num_targets, file.nodes);
    EXPECT_EQ(edges.edge_index.size(1), file.edges);
    EXPECT_EQ(edges.edge_weight.has_value(), file.weighted);
  }
}

TEST_F(RealFiles, TheHubHasItsPublishedDegree) {
  const EdgeList edges = graph("graphs/git_edges.csv");
  std::vector<int> degrees(edges.num_sources);
  for (const int64_t node : edges.edge_index.to_vector<int64_t>()) ++degrees[node];
  EXPECT_EQ(std::ranges::max(degrees), 9458);
}

TEST_F(RealFiles, ExpandAsTheirGeneralForms) {
  for (const std::string name : {"mtx/coordinate_symmetric_row", "mtx/coordinate_skew_symmetric_row"}) {
    EXPECT_THAT(words_of(name + ".mtx"), testing::UnorderedElementsAreArray(words_of(name + "_general.mtx")));
  }
}

TEST_F(RealFiles, SmallSamplesAreExact) {
  EXPECT_EQ(describe(graph("mtx/empty.mtx")), "4x3:");
  EXPECT_EQ(describe(graph("mtx/eye3_pattern.mtx")), "3x3: 0>0 1>1 2>2");
  EXPECT_EQ(describe(graph("mtx/row_3by4.mtx")), "4x3: 0>0*1 1>0*2 2>0*3 3>0*4");
  EXPECT_THAT(words_of("mtx/nist_ex1_more_freeformat.mtx"),
              testing::UnorderedElementsAreArray(words_of("mtx/nist_ex1.mtx")));
}

TEST_F(RealFiles, AreRefusedWithTheCause) {
  EXPECT_THAT(error_of([&] { graph("graphs/citeseer.cites"); }),
              HasSubstr("citeseer.cites:4: target 'bradshaw97introduction' is not a number; use relabel"));
  EXPECT_THAT(error_of([&] { graph("mtx/2col_array.mtx"); }), HasSubstr(":1: a MatrixMarket array"));
  EXPECT_THAT(error_of([&] { graph("mtx/coordinate_hermitian_row.mtx"); }),
              HasSubstr(":1: a hermitian matrix"));
}

}  // namespace
}  // namespace tilewright::test
