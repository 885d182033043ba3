// wine_forest: made by treesynth 0.1.0. manifest.json has the details.
// One sample per clock, answered 2 clocks later. rst is synchronous.
// A fixed-point code is floor((x - offset) / step + 0.5), saturated.
//
// in_data[0 +: 1]      "alcohol": unsigned 0 to 1, step 0.01, offset 12.41
// in_data[1 +: 1]      "alcalinity_of_ash": unsigned 0 to 1, step 0.1, offset 17.6
// in_data[2 +: 2]      "flavanoids": unsigned 0 to 3, step 0.01, offset 1.4
// in_data[4 +: 1]      "proanthocyanins": unsigned 0 to 1, step 0.01, offset 1.27
// in_data[5 +: 19]     "color_intensity": unsigned 0 to 524287, step 1e-06, offset 3.46
// in_data[24 +: 1]     "proline": unsigned 0 to 1, offset 724.0
// out_class == 0       0
// out_class == 1       1
// out_class == 2       2

// Some named wires are only for waveforms, and some carries are never set.
/* verilator lint_save */
/* verilator lint_off UNUSED */
module wine_forest(rst, in_valid, in_data, out_valid, out_class, clk);
  input rst;
  wire rst;
  input in_valid;
  wire in_valid;
  input [24:0] in_data;
  wire [24:0] in_data;
  output out_valid;
  wire out_valid;
  output [1:0] out_class;
  wire [1:0] out_class;
  input clk;
  wire clk;
  wire [1:0] \$1 ;
  wire [1:0] \$2 ;
  wire [1:0] \$3 ;
  wire [1:0] \$4 ;
  wire [1:0] \$procmux$1_Y ;
  wire \$procmux$2_CMP ;
  wire argmax_class;
  reg argmax_class__q2 ;
  initial argmax_class__q2 = 1'h0;
  wire [10:0] argmax_score;
  wire argmax_wins;
  wire argmax_wins__2;
  reg argmax_wins__2__q2 ;
  initial argmax_wins__2__q2 = 1'h0;
  wire inverse;
  wire inverse__2;
  wire inverse__3;
  wire [9:0] sum0;
  wire [8:0] sum0__2;
  reg [7:0] sum0__2__q1 ;
  initial sum0__2__q1 = 8'h00;
  reg [1:0] sum0__q1 ;
  initial sum0__q1 = 2'h0;
  wire [2:0] sum1;
  wire [1:0] sum1__10;
  wire [1:0] sum1__11;
  wire [6:0] sum1__2;
  reg sum1__2__q1 ;
  initial sum1__2__q1 = 1'h0;
  wire [1:0] sum1__3;
  wire [4:0] sum1__4;
  wire [10:0] sum1__5;
  reg [7:0] sum1__5__q1 ;
  initial sum1__5__q1 = 8'h00;
  wire [1:0] sum1__6;
  reg sum1__6__q1 ;
  initial sum1__6__q1 = 1'h0;
  wire [1:0] sum1__7;
  reg [1:0] sum1__7__q1 ;
  initial sum1__7__q1 = 2'h0;
  wire [1:0] sum1__8;
  wire [1:0] sum1__9;
  wire [11:0] sum2;
  wire [3:0] sum2__2;
  reg [1:0] sum2__2__q1 ;
  initial sum2__2__q1 = 2'h0;
  wire [1:0] sum2__3;
  reg sum2__3__q1 ;
  initial sum2__3__q1 = 1'h0;
  wire [1:0] sum2__4;
  reg [1:0] sum2__4__q1 ;
  initial sum2__4__q1 = 2'h0;
  wire [1:0] sum2__5;
  wire [1:0] sum2__6;
  wire [1:0] sum2__7;
  wire [1:0] sum2__8;
  wire [1:0] sum2__9;
  reg [6:0] sum2__q1 ;
  initial sum2__q1 = 7'h00;
  wire [2:0] test_color_intensity;
  wire [2:0] test_color_intensity__2;
  wire [2:0] test_color_intensity__3;
  wire [1:0] test_color_intensity__4;
  wire [1:0] test_color_intensity__5;
  wire [1:0] test_color_intensity__6;
  wire [1:0] test_color_intensity__7;
  wire [1:0] test_flavanoids;
  wire [2:0] tree0;
  wire [6:0] tree1;
  wire [4:0] tree2;
  reg [1:0] valid ;
  initial valid = 2'h0;
  wire x_alcalinity_of_ash;
  wire x_alcohol;
  wire [18:0] x_color_intensity;
  wire [1:0] x_flavanoids;
  wire x_proanthocyanins;
  wire x_proline;
  assign \$1  = { test_color_intensity__3[2], test_color_intensity__3[0] } & test_color_intensity__4;
  assign test_color_intensity__5 = { test_color_intensity__3[1], 1'h0 } | \$1 ;
  assign \$2  = { test_color_intensity__2[2], test_color_intensity__2[0] } & test_color_intensity__5;
  assign test_color_intensity__6 = { test_color_intensity__2[1], 1'h0 } | \$2 ;
  assign \$3  = { test_color_intensity[2], test_color_intensity[0] } & test_color_intensity__6;
  assign test_color_intensity__7 = { test_color_intensity[1], 1'h0 } | \$3 ;
  wire [15:0] _0_ = 16'h2324;
  assign tree0 = _0_[{ in_data[4], test_color_intensity__7[0], 2'h0 } +: 3];
  assign inverse = ~ test_color_intensity__7[0];
  wire [63:0] _1_ = 64'h300d30264c0d4c26;
  assign tree1 = _1_[{ in_data[0], test_color_intensity__7[1], test_flavanoids[0], 3'h0 } +: 7];
  assign inverse__2 = ~ test_flavanoids[0];
  wire [63:0] _2_ = 64'h1005100c0e050e0c;
  assign tree2 = _2_[{ in_data[1], in_data[24], test_flavanoids[1], 3'h0 } +: 5];
  assign inverse__3 = ~ test_flavanoids[1];
  assign sum0 = { 1'h0, tree1[1], tree1[1], tree0[0], tree1[1:0], tree1[1], tree0[0], inverse__3, inverse } + { 1'h0, tree0[0], 2'h0, tree0[0], inverse, inverse, 1'h0, tree1[0], inverse };
  assign sum0__2 = { 1'h0, sum0[9:3], 1'h0 } + { 1'h0, tree2[0], 5'h00, inverse__3, 1'h0 };
  wire [15:0] _3_ = 16'h7463;
  assign sum1 = _3_[{ tree1[2], tree0[1], 2'h0 } +: 3];
  assign sum1__2 = { 1'h0, test_color_intensity__7[0], tree1[2], tree2[1], tree1[1], inverse__2, 1'h1 } + { 1'h0, sum1, tree0[0], tree0[0], 1'h1 };
  wire [7:0] _4_ = 8'h94;
  assign sum1__3 = _4_[{ tree1[2], tree2[2], 1'h0 } +: 2];
  assign sum1__4 = { 1'h0, tree1[3], tree1[0], tree1[2], 1'h1 } + { 1'h0, test_color_intensity__7[0], test_color_intensity__7[0], test_color_intensity__7[0], 1'h1 };
  assign sum1__5 = { 1'h0, sum1__4[4:1], sum1__2[6], sum1__3[0], sum1__2[4:2], 1'h0 } + { 1'h0, tree2[3], 3'h0, tree1[3], sum1__2[5], tree2[1], 1'h0, inverse__3, 1'h0 };
  wire [7:0] _5_ = 8'h94;
  assign sum1__6 = _5_[{ sum1__3[1], sum1__5[5], 1'h0 } +: 2];
  wire [7:0] _6_ = 8'h94;
  assign sum1__7 = _6_[{ sum1__5[6], sum1__6[1], 1'h0 } +: 2];
  wire [7:0] _7_ = 8'h94;
  assign sum1__8 = _7_[{ sum1__5__q1[4], sum1__7__q1[1], 1'h0 } +: 2];
  wire [7:0] _8_ = 8'h94;
  assign sum1__9 = _8_[{ sum1__5__q1[5], sum1__8[1], 1'h0 } +: 2];
  wire [7:0] _9_ = 8'h94;
  assign sum1__10 = _9_[{ sum1__5__q1[6], sum1__9[1], 1'h0 } +: 2];
  wire [7:0] _10_ = 8'h94;
  assign sum1__11 = _10_[{ sum1__5__q1[7], sum1__10[1], 1'h0 } +: 2];
  assign sum2 = { 1'h0, tree2[4], tree0[2], tree1[6], inverse, 1'h0, tree2[4], tree1[5:4], test_flavanoids[0], test_flavanoids[0], 1'h0 } + { 1'h0, tree1[4], 1'h0, tree0[2], 2'h0, tree1[6], tree0[0], tree0[0], inverse, tree0[0], 1'h0 };
  assign sum2__2 = { 1'h0, sum2[4:3], 1'h0 } + { 1'h0, tree2[4], tree2[4], 1'h0 };
  wire [7:0] _11_ = 8'h94;
  assign sum2__3 = _11_[{ sum2[5], sum2__2[3], 1'h0 } +: 2];
  wire [7:0] _12_ = 8'h94;
  assign sum2__4 = _12_[{ sum2[6], sum2__3[1], 1'h0 } +: 2];
  wire [7:0] _13_ = 8'h94;
  assign sum2__5 = _13_[{ sum2__q1[2], sum2__4__q1[1], 1'h0 } +: 2];
  wire [7:0] _14_ = 8'h94;
  assign sum2__6 = _14_[{ sum2__q1[3], sum2__5[1], 1'h0 } +: 2];
  wire [7:0] _15_ = 8'h94;
  assign sum2__7 = _15_[{ sum2__q1[4], sum2__6[1], 1'h0 } +: 2];
  wire [7:0] _16_ = 8'h94;
  assign sum2__8 = _16_[{ sum2__q1[5], sum2__7[1], 1'h0 } +: 2];
  wire [7:0] _17_ = 8'h94;
  assign sum2__9 = _17_[{ sum2__q1[6], sum2__8[1], 1'h0 } +: 2];
  assign argmax_wins = { sum1__11[0], sum1__10[0], sum1__9[0], sum1__8[0], sum1__7__q1[0], sum1__6__q1, sum1__5__q1[3:0], sum1__2__q1 } > { sum0__2__q1, sum0__q1, 1'h0 };
  assign argmax_score = argmax_wins ? { sum1__11[0], sum1__10[0], sum1__9[0], sum1__8[0], sum1__7__q1[0], sum1__6__q1, sum1__5__q1[3:0], sum1__2__q1 } : { sum0__2__q1, sum0__q1, 1'h0 };
  assign argmax_wins__2 = { sum2__9[0], sum2__8[0], sum2__7[0], sum2__6[0], sum2__5[0], sum2__4__q1[0], sum2__3__q1, sum2__2__q1, sum2__q1[1:0] } > argmax_score;
  assign argmax_class = argmax_wins__2 ? 1'h0 : argmax_wins;
  always @(posedge clk)
    sum0__q1 <= sum0[2:1];
  always @(posedge clk)
    sum0__2__q1 <= sum0__2[8:1];
  wire [7:0] _18_ = 8'h2b;
  assign test_flavanoids = _18_[{ in_data[3:2], 1'h0 } +: 2];
  always @(posedge clk)
    sum1__2__q1 <= sum1__2[1];
  always @(posedge clk)
    sum1__5__q1 <= { sum1__5[10:7], sum1__5[4:1] };
  always @(posedge clk)
    sum1__6__q1 <= sum1__6[0];
  always @(posedge clk)
    sum1__7__q1 <= sum1__7;
  always @(posedge clk)
    sum2__q1 <= { sum2[11:7], sum2[2:1] };
  always @(posedge clk)
    sum2__2__q1 <= sum2__2[2:1];
  always @(posedge clk)
    sum2__3__q1 <= sum2__3[0];
  always @(posedge clk)
    sum2__4__q1 <= sum2__4;
  always @(posedge clk)
    argmax_wins__2__q2 <= argmax_wins__2;
  always @(posedge clk)
    argmax_class__q2 <= argmax_class;
  wire [127:0] _19_ = 128'h00046666666666666666666666666667;
  assign test_color_intensity = _19_[{ in_data[23:19], 2'h0 } +: 3];
  always @(posedge clk)
    valid <= \$4 ;
  wire [127:0] _20_ = 128'h00000000000000000004666666666667;
  assign test_color_intensity__2 = _20_[{ in_data[18:14], 2'h0 } +: 3];
  wire [127:0] _21_ = 128'h00000000000000000000000004666667;
  assign test_color_intensity__3 = _21_[{ in_data[13:9], 2'h0 } +: 3];
  wire [31:0] _22_ = 32'd174763;
  assign test_color_intensity__4 = _22_[{ in_data[8:5], 1'h0 } +: 2];
  assign \$procmux$1_Y  = \$procmux$2_CMP  ? 2'h0 : { valid[0], in_valid };
  assign x_alcohol = in_data[0];
  assign x_alcalinity_of_ash = in_data[1];
  assign x_flavanoids = in_data[3:2];
  assign x_proanthocyanins = in_data[4];
  assign x_color_intensity = in_data[23:5];
  assign x_proline = in_data[24];
  assign out_valid = valid[1];
  assign out_class = { argmax_wins__2__q2, argmax_class__q2 };
  assign \$procmux$2_CMP  = rst;
  assign \$4  = \$procmux$1_Y ;
endmodule
/* verilator lint_restore */
