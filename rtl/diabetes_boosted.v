// diabetes_boosted: made by treesynth 0.1.0. manifest.json has the details.
// One sample per clock, answered 1 clocks later. rst is synchronous.
// A fixed-point code is floor((x - offset) / step + 0.5), saturated.
//
// in_data[0 +: 6]      "bmi": unsigned 0 to 63, step 0.1, offset 26.8
// in_data[6 +: 1]      "bp": unsigned 0 to 1, step 0.01, offset 112.33
// in_data[7 +: 12]     "s5": unsigned 0 to 4095, step 0.0001, offset 4.6001
// out_value            1 x 14 bits: identity(code * 0.004901960784313725 + 137.55015082956263)

// Some named wires are only for waveforms, and some carries are never set.
/* verilator lint_save */
/* verilator lint_off UNUSED */
module diabetes_boosted(rst, in_valid, in_data, out_valid, out_value, clk);
  input rst;
  wire rst;
  input in_valid;
  wire in_valid;
  input [18:0] in_data;
  wire [18:0] in_data;
  output out_valid;
  reg out_valid ;
  initial out_valid = 1'h0;
  output [13:0] out_value;
  wire [13:0] out_value;
  input clk;
  wire clk;
  wire [1:0] \$1 ;
  wire [1:0] \$2 ;
  wire \$3 ;
  wire \$procmux$1_Y ;
  wire \$procmux$2_CMP ;
  wire inverse;
  wire inverse__2;
  wire [13:0] sum;
  wire [10:0] sum__2;
  reg [8:0] sum__2__q1 ;
  initial sum__2__q1 = 9'h000;
  wire [1:0] sum__3;
  reg [1:0] sum__3__q1 ;
  initial sum__3__q1 = 2'h0;
  reg [2:0] sum__q1 ;
  initial sum__q1 = 3'h0;
  wire [3:0] test_bmi;
  wire [2:0] test_s5;
  wire [2:0] test_s5__2;
  wire test_s5__3;
  wire [1:0] test_s5__4;
  wire [1:0] test_s5__5;
  wire [3:0] tree0;
  wire [4:0] tree1;
  wire [2:0] tree2;
  wire valid;
  wire [5:0] x_bmi;
  wire x_bp;
  wire [11:0] x_s5;
  assign \$2  = { test_s5[2], test_s5[0] } & test_s5__4;
  assign test_s5__5 = { test_s5[1], 1'h0 } | \$2 ;
  wire [31:0] _0_ = 32'd168028899;
  assign tree0 = _0_[{ test_bmi[0], test_bmi[1], test_s5__5[0], 2'h0 } +: 4];
  assign inverse = ~ test_s5__5[0];
  wire [63:0] _1_ = 64'h0019001613191316;
  assign tree1 = _1_[{ test_bmi[0], test_bmi[2], test_s5__5[0], 3'h0 } +: 5];
  wire [31:0] _2_ = 32'd67310611;
  assign tree2 = _2_[{ test_bmi[3], in_data[6], test_s5__5[1], 2'h0 } +: 3];
  assign inverse__2 = ~ test_s5__5[1];
  assign sum = { 1'h0, tree1[2], tree1[4:3], inverse__2, tree2[0], tree2[1], tree2[1], tree1[2:0], tree2[1:0], tree0[0] } + { 1'h0, tree0[0], tree0[3], tree0[0], tree0[3], tree1[1], inverse, tree1[2], tree0[0], tree0[3:1], tree1[0], tree0[0] };
  assign sum__2 = { 1'h0, sum[12:4], 1'h0 } + { 1'h0, tree2[2], tree2[0], tree2[2], 4'h0, tree2[2], tree2[0], 1'h0 };
  wire [7:0] _3_ = 8'h94;
  assign sum__3 = _3_[{ sum[13], sum__2[10], 1'h0 } +: 2];
  always @(posedge clk)
    sum__q1 <= sum[3:1];
  always @(posedge clk)
    sum__2__q1 <= sum__2[9:1];
  always @(posedge clk)
    sum__3__q1 <= sum__3;
  always @(posedge clk)
    out_valid <= \$3 ;
  wire [255:0] _4_ = 256'h000044444444444444444444444444444444444444444444444444666666667f;
  assign test_bmi = _4_[{ in_data[5:0], 2'h0 } +: 4];
  wire [127:0] _5_ = 128'h00000000004666666666666666666667;
  assign test_s5 = _5_[{ in_data[18:14], 2'h0 } +: 3];
  wire [127:0] _6_ = 128'h00000046666666666666666666666667;
  assign test_s5__2 = _6_[{ in_data[13:9], 2'h0 } +: 3];
  wire [3:0] _7_ = 4'h1;
  assign test_s5__3 = _7_[in_data[8:7] +: 1];
  assign \$1  = { test_s5__2[2], test_s5__2[0] } & { test_s5__3, test_s5__3 };
  assign test_s5__4 = { test_s5__2[1], 1'h0 } | \$1 ;
  assign \$procmux$1_Y  = \$procmux$2_CMP  ? 1'h0 : in_valid;
  assign x_bmi = in_data[5:0];
  assign x_bp = in_data[6];
  assign x_s5 = in_data[18:7];
  assign valid = out_valid;
  assign out_value = { sum__3__q1, sum__2__q1, sum__q1 };
  assign \$procmux$2_CMP  = rst;
  assign \$3  = \$procmux$1_Y ;
endmodule
/* verilator lint_restore */
