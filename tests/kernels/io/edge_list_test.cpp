// Edge lists: their spellings, their headings, and what is refused because it has two readings.
#include "tests/kernels/io/files.hpp"

namespace tilewright::test {
namespace {

using testing::ElementsAre;
using testing::StartsWith;
using EdgeListFile = FileTest;

TEST_F(EdgeListFile, KeepsIdsOrderAndDuplicates) {
  const EdgeList graph = read_graph(save("g.mtx", "5 1\n0 0\n5 1\n"));
  EXPECT_EQ(graph.edge_index.shape(), Shape(2, 3));
  EXPECT_EQ(graph.edge_index.device(), Device::cpu());
  EXPECT_THAT(graph.edge_index.to_vector<int64_t>(), ElementsAre(5, 0, 5, 1, 0, 1));
  EXPECT_EQ(graph.num_sources, 6);
  EXPECT_EQ(graph.num_targets, 6);
  EXPECT_FALSE(graph.edge_weight);
  EXPECT_TRUE(graph.labels.empty());
}

TEST_F(EdgeListFile, EverySpellingGivesOneGraph) {
  for (const char* text : {
           "0 1\n2 0",
           "0\t1\n2\t\t0\t\n",
           "  0   1  \n2\t0\n",
           "0,1\n2,0\n",
           "0, 1\n2 ,0,\n",
           "0,\t1\n2,\t0\n",
           "0;1;;\n;;;\n2;0;;\n",
           "0 1\n2,0\n",
           ",0,1\n,2,0\n",
           "\"0\",\"1\"\n\"\",\"\"\n\"2\" , \"0\"\n",
           "# a\n% b\n\n0 1 # c\n  # d\n2 0 %e\n\x1a",
           "\"# a, b\",\n0,1 # c, d\n2,0\n",
           "source target\n0 1\n2 0\n",
           "SRC_ID;DST_ID\n0;1\n2;0\n",
           "Source Node  Target Node\n0 1\n2 0\n",
           "id_1,id_2\n0,1\nid_1,id_2\n2,0\n",
           "user item\n0 1\n2 0\n",
           "Nodes: 3 Edges: 2\n0 1\n2 0\n",
           "id_1,id_2,Remarks\n0,1,checked\n2,0,\n",
           "Flights from Oslo to Rome\n0 1\n2 0\n",
           "My graph\n\nfrom to\n0 1\n2 0\n",
           "sep=;\nExported on 2024-01-02;\nnode1;node2\n0;1\n2;0\n",
           "A \"title\n0,1\n2,0\n",
           "target,source\n1,0\n0,2\n",
           "# ToNodeId\tFromNodeId\n1\t0\n0\t2\n",
           ",source,target\n0,0,1\n1,2,0\n",
           "\ta\tb\n0\t0\t1\n1\t2\t0\n",
           "\"\",\"node1\",\"node2\"\n\"1\",0,1\n\"2\",2,0\n",
           "id,source,target,timestamp,label\n7,0,1,99,x\n8,2,0,99,\n",
       }) {
    EXPECT_EQ(read(text), "3x3: 0>1 2>0") << text;
    EXPECT_EQ(relabel(text), "3x3: 0>1 2>0") << text;
  }
}

TEST_F(EdgeListFile, EverySpellingOfWeightsGivesOneGraph) {
  for (const char* text : {
           "0 1 0.5\n2 0 -2\n",
           "0\t1 +.5\n2 0\t-2.\n",
           "0 1 5D-1\n2 0 -0.2E+01\n",
           "0;1;0,5\n2;0;-2\n",
           "0 1 0,5\n2 0 -2,000\n",
           "0,1,\"0,5\"\n2,0,-2\n",
           "a,b,c\n0,1,0.5\n2,0,-2\n",
           "weight,a,b\n0.5,0,1\n-2,2,0\n",
           "source,target,cost\n0,1,0.5\n2,0,-2\n",
           "Weight,Colour,To,From\n0.5,,1,0\n-2,red,0,2\n",
       }) {
    EXPECT_EQ(read(text), "3x3: 0>1*0.5 2>0*-2") << text;
    EXPECT_EQ(relabel(text), "3x3: 0>1*0.5 2>0*-2") << text;
  }
  EXPECT_EQ(read("0 1 0\n0 1 -Inf\n0 1 NaN\n"), "2x2: 0>1*0 0>1*-inf 0>1*nan");
}

TEST_F(EdgeListFile, GraphsWithoutEdges) {
  EXPECT_EQ(read("# nothing\n"), "0x0:");
  EXPECT_EQ(read("source,target\n"), "0x0:");
  EXPECT_EQ(read("id_1,id_2\n"), "0x0:");
  EXPECT_THAT(relabel("id_1,id_2\n"), StartsWith("g:1: cannot tell whether"));
  EXPECT_EQ(read_graph(save("g", "source,target,weight")).edge_weight.value().shape(), Shape(0));
  EXPECT_THAT(read(""), StartsWith("g: the file is empty"));
  EXPECT_THAT(read("\n \n"), StartsWith("g: the file is empty"));
}

TEST_F(EdgeListFile, IdsAreExact) {
  EXPECT_EQ(read("1.000000000000000000e+00 +012\n2.0 3\n"), "13x13: 1>12 2>3");
  EXPECT_EQ(read("9007199254740993.0 9223372036854775806\n"),
            "9223372036854775807x9223372036854775807: 9007199254740993>9223372036854775806");
  EXPECT_THAT(read("0 9223372036854775807\n"), StartsWith("g:1: target '9223372036854775807' is too large"));
  EXPECT_THAT(read("0 99999999999999999999\n"),
              StartsWith("g:1: target '99999999999999999999' is too large"));
  EXPECT_THAT(read("-1 0\n0 1\n"), StartsWith("g:1: source '-1' is negative"));
  EXPECT_THAT(read("0 1\n1.5 0\n"), StartsWith("g:2: source '1.5' is not a whole number"));
  EXPECT_THAT(read("0 1\n1.000 0\n"),
              StartsWith("g:2: source '1.000' may be a fraction or have a thousands"));
  EXPECT_THAT(read("0 1.23457E+11\n"), StartsWith("g:1: target '1.23457E+11' may have been rounded"));
  EXPECT_EQ(read("0 1\n\n1 bob\n"), "g:3: target 'bob' is not a number; use relabel if ids are names");
}

TEST_F(EdgeListFile, RefusesDamagedRows) {
  EXPECT_EQ(read("0 1\n1 2 3\n"), "g:2: expected 2 fields between blanks, as on line 1, but found '1 2 3'");
  EXPECT_EQ(read("0 1 2\n1 2\n"), "g:2: the weight is missing from '1 2', but line 1 has one");
  EXPECT_THAT(read("0,1\n#N/A,2\n"), StartsWith("g:2: source '#N/A' is not a number"));
  EXPECT_EQ(read("0,1,#DIV/0!\n"), "g:1: weight '#DIV/0!' is not a number; use columns if it is no weight");
  EXPECT_EQ(relabel("a,b\n#REF!,c\n"), "g:2: '#REF!' is a spreadsheet's error, not a name");
  EXPECT_THAT(read("0,1\n1,2,3\n"), StartsWith("g:2: expected 2 fields between commas"));
  EXPECT_THAT(read("0 1\n1"), StartsWith("g:2: expected 2 fields"));
  EXPECT_THAT(read(",2,1\n5,1,2\n"), StartsWith("g:2: expected 3 fields"));
  EXPECT_THAT(read("source target\n0 1 2\n"), StartsWith("g:2: expected 2 fields"));
  EXPECT_THAT(read("0,1,0,5\n"), StartsWith("g:1: expected 'source target [weight]', but '0,1,0,5' has 4"));
  EXPECT_EQ(read("0,1,2\n0,,2\n"), "g:2: the target is missing from '0,,2'");
  EXPECT_THAT(read("0,1\n\"1,2\n"), StartsWith("g:2: a quote in '\"1,2' is not closed"));
  EXPECT_EQ(read("0 1 2\n0 1 2kg\n"), "g:2: weight '2kg' is not a number");
  EXPECT_EQ(read("0,1,50 %\n"), "g:1: weight '50 %' is not a number; use columns if it is no weight");
  EXPECT_EQ(read("0 1 1e999\n"), "g:1: weight '1e999' is beyond the range of f64");
}

TEST_F(EdgeListFile, ADamagedFirstRowIsNoHeader) {
  for (const char* row : {"O 1", "0 l", "7", "0x 1x", "0-1", "0|1", "0 1x 2"}) {
    EXPECT_THAT(read(row + std::string("\n1 2\n2 3\n")), testing::ContainsRegex("^g:[12]: ")) << row;
  }
  EXPECT_THAT(read("a b 0.5\n1 2 0.5\n"), StartsWith("g:1: source 'a' is not a number"));
  EXPECT_THAT(read("ann bob\ncy di\n1 2\n"), StartsWith("g:1: source 'ann' is not a number"));
  EXPECT_THAT(read("ann bob\n1 2\n2 bob\n"), StartsWith("g:1: source 'ann' is not a number"));
  EXPECT_THAT(relabel("ann\nann bob\nbob cy\n"), StartsWith("g:1: expected 'source target [weight]'"));
  EXPECT_THAT(relabel("ann bob\ncy di 1\ned flo 2\n"), StartsWith("g:2: expected 2 fields"));
  EXPECT_EQ(relabel("ann,bob,NA\ncy,di,1\n"),
            "g:1: weight 'NA' is not a number; use columns if it is no weight");
  EXPECT_EQ(relabel("ann,bob,heavy\nbob,cy,1\n"),
            "g:1: weight 'heavy' is not a number; use columns if it is no weight");
}

TEST_F(EdgeListFile, RefusesUnclearColumns) {
  EXPECT_THAT(read("source,target,cost,size\n0,1,2,3\n"),
              StartsWith("g:1: cannot tell whether column 'cost'"));
  EXPECT_THAT(read("n,source,target\n0,1,2\n"), StartsWith("g:1: cannot tell whether column 'n'"));
  EXPECT_THAT(read("\"V1\" \"V2\"\n\"1\" 5 6\n"), StartsWith("g:2: expected 2 fields"));
  for (const char* header : {"weight,who,whom", "target,other,x", "id,node1,node2", "id_2,id_1,w"}) {
    EXPECT_THAT(read(header + std::string("\n0,1,2\n")), StartsWith("g:1: cannot tell the ends")) << header;
  }
}

TEST_F(EdgeListFile, DecimalCommasNeedProof) {
  EXPECT_EQ(read("0;1;1,250\n1;2;0,125\n"), "3x3: 0>1*1.25 1>2*0.125");
  EXPECT_THAT(read("0;1;7\n1;2;1,250\n"),
              StartsWith("g:2: the comma in weight '1,250' may mark decimals or"));
  EXPECT_THAT(read("0;1;1.250\n1;2;0,5\n"), StartsWith("g:2: weight '0,5' and '1.250' on line 1 mix"));
  EXPECT_EQ(read("0;1;1.234,5\n"), "g:1: weight '1.234,5' is not a number; use columns if it is no weight");
}

TEST_F(EdgeListFile, RefusesAMatrixWithoutItsBanner) {
  EXPECT_THAT(read("3 3 2\n1 2 5\n3 1 6\n"),
              StartsWith("g:1: '3 3 2' may be an edge or a MatrixMarket size"));
  EXPECT_EQ(read("source target weight\n3 3 1\n1 2 5\n"), "4x4: 3>3*1 1>2*5");
  EXPECT_EQ(read("3 3 1\n0 2 5\n"), "4x4: 3>3*1 0>2*5");
}

TEST_F(EdgeListFile, RelabelsInOrderOfFirstAppearance) {
  const EdgeList graph = read_graph(save("g", "900 ann\n-4 900\nAnn 0900\n"), {.relabel = true});
  EXPECT_THAT(graph.labels, ElementsAre("900", "ann", "-4", "Ann", "0900"));
  EXPECT_THAT(graph.edge_index.to_vector<int64_t>(), ElementsAre(0, 2, 3, 1, 0, 4));
  EXPECT_EQ(graph.num_sources, 5);
  EXPECT_EQ(graph.num_targets, 5);
}

TEST_F(EdgeListFile, NamesMayHoldAnything) {
  EXPECT_EQ(relabel("New York,Room #5\n"), "2x2: New York>Room #5");
  EXPECT_EQ(relabel("Doe, J\tApollo 13\t2\n"), "2x2: Doe, J>Apollo 13*2");
  EXPECT_EQ(relabel("\"Doe, J\",\"a \"\"b\"\"\"\n"), "2x2: Doe, J>a \"b\"");
  EXPECT_EQ(relabel("\"#cats\" #dogs\n"), "2x2: #cats>#dogs");
}

TEST_F(EdgeListFile, TellsHeadingsFromNames) {
  for (const char* heading : {"", "Source,Target\n", "node1,node2\n", "u,v\n", "person,friend\n", "Friends\n",
                              "Who knows whom\nfrom,to\n"}) {
    EXPECT_EQ(relabel(heading + std::string("ann,bob\nbob,cy\n")), "3x3: ann>bob bob>cy") << heading;
  }
  EXPECT_EQ(relabel("who,whom,often\nann,bob,2\n"), "2x2: ann>bob*2");
  EXPECT_EQ(relabel("node1 node2\nnode3 node4\n"), "4x4: node1>node2 node3>node4");
  EXPECT_EQ(relabel("u v\nx y\n"), "4x4: u>v x>y");
  EXPECT_EQ(relabel("source a\na target\n"), "3x3: source>a a>target");
  EXPECT_EQ(relabel("start end 4\nend a 5\n"), "3x3: start>end*4 end>a*5");
  EXPECT_EQ(relabel("source target\nann bob\n1 2\n"), "4x4: ann>bob 1>2");
  EXPECT_THAT(relabel("ann bob\n1 2\n"),
              StartsWith("g:1: cannot tell whether 'ann bob' is a heading or an edge"));
  EXPECT_THAT(relabel("go from\nfrom to\nto be\n"), StartsWith("g:1: cannot tell whether 'go from'"));
}

TEST_F(EdgeListFile, RefusesNamesThatMayBeSplitWrongly) {
  EXPECT_THAT(relabel("a,b\nNew York\nb,c\n"), StartsWith("g:2: expected 2 fields between commas"));
  EXPECT_THAT(relabel("a b\nNew York,Oslo\nb c\n"),
              StartsWith("g:2: 'York,Oslo' may be one name or several"));
  EXPECT_THAT(relabel("a b 0,5\nb c 1,5\n"), StartsWith("g:1: 'a b 0' may be one name or several"));
  EXPECT_THAT(relabel("1,2.0\n2,3.0\n"), StartsWith("g:2: id '2' is also written as a float"));
}

}  // namespace
}  // namespace tilewright::test
