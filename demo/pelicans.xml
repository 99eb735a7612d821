<!-- Model-labelled, by a vision-language model that saw the photo and no result of SkyTally.
     Birds that are mostly hidden are left out. -->
<annotation>
<filename>pelicans.jpg</filename>
<size><width>1058</width><height>997</height></size>
<object><name>white bird</name><bndbox><xmin>950</xmin><ymin>27</ymin><xmax>970</xmax><ymax>52</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>744</xmin><ymin>80</ymin><xmax>772</xmax><ymax>126</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>848</xmin><ymin>84</ymin><xmax>885</xmax><ymax>104</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>861</xmin><ymin>101</ymin><xmax>898</xmax><ymax>122</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>693</xmin><ymin>117</ymin><xmax>717</xmax><ymax>160</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>905</xmin><ymin>130</ymin><xmax>932</xmax><ymax>165</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>787</xmin><ymin>131</ymin><xmax>816</xmax><ymax>170</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>745</xmin><ymin>152</ymin><xmax>766</xmax><ymax>194</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>1020</xmin><ymin>160</ymin><xmax>1042</xmax><ymax>205</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>948</xmin><ymin>173</ymin><xmax>983</xmax><ymax>194</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>871</xmin><ymin>184</ymin><xmax>902</xmax><ymax>218</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>814</xmin><ymin>186</ymin><xmax>847</xmax><ymax>220</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>968</xmin><ymin>190</ymin><xmax>1009</xmax><ymax>214</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>674</xmin><ymin>213</ymin><xmax>716</xmax><ymax>241</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>608</xmin><ymin>217</ymin><xmax>638</xmax><ymax>253</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>908</xmin><ymin>234</ymin><xmax>929</xmax><ymax>269</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>748</xmin><ymin>239</ymin><xmax>784</xmax><ymax>270</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>825</xmin><ymin>259</ymin><xmax>858</xmax><ymax>293</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>911</xmin><ymin>267</ymin><xmax>942</xmax><ymax>300</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>761</xmin><ymin>280</ymin><xmax>782</xmax><ymax>324</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>682</xmin><ymin>289</ymin><xmax>704</xmax><ymax>315</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>1021</xmin><ymin>296</ymin><xmax>1057</xmax><ymax>328</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>638</xmin><ymin>300</ymin><xmax>681</xmax><ymax>325</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>968</xmin><ymin>322</ymin><xmax>994</xmax><ymax>353</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>717</xmin><ymin>339</ymin><xmax>738</xmax><ymax>363</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>858</xmin><ymin>353</ymin><xmax>883</xmax><ymax>389</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>615</xmin><ymin>361</ymin><xmax>650</xmax><ymax>390</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>695</xmin><ymin>366</ymin><xmax>731</xmax><ymax>392</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>916</xmin><ymin>371</ymin><xmax>955</xmax><ymax>394</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>1027</xmin><ymin>375</ymin><xmax>1058</xmax><ymax>395</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>652</xmin><ymin>390</ymin><xmax>683</xmax><ymax>431</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>781</xmin><ymin>390</ymin><xmax>807</xmax><ymax>421</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>812</xmin><ymin>403</ymin><xmax>843</xmax><ymax>438</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>913</xmin><ymin>418</ymin><xmax>949</xmax><ymax>444</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>755</xmin><ymin>422</ymin><xmax>785</xmax><ymax>452</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>860</xmin><ymin>450</ymin><xmax>891</xmax><ymax>487</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>797</xmin><ymin>466</ymin><xmax>820</xmax><ymax>511</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>929</xmin><ymin>473</ymin><xmax>950</xmax><ymax>508</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>870</xmin><ymin>500</ymin><xmax>888</xmax><ymax>519</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>607</xmin><ymin>530</ymin><xmax>630</xmax><ymax>549</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>1004</xmin><ymin>545</ymin><xmax>1034</xmax><ymax>577</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>933</xmin><ymin>553</ymin><xmax>953</xmax><ymax>580</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>947</xmin><ymin>610</ymin><xmax>965</xmax><ymax>632</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>623</xmin><ymin>686</ymin><xmax>646</xmax><ymax>725</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>652</xmin><ymin>733</ymin><xmax>672</xmax><ymax>773</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>615</xmin><ymin>777</ymin><xmax>635</xmax><ymax>822</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>839</xmin><ymin>798</ymin><xmax>871</xmax><ymax>824</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>535</xmin><ymin>799</ymin><xmax>563</xmax><ymax>833</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>278</xmin><ymin>807</ymin><xmax>302</xmax><ymax>842</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>902</xmin><ymin>811</ymin><xmax>924</xmax><ymax>829</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>885</xmin><ymin>825</ymin><xmax>916</xmax><ymax>843</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>918</xmin><ymin>833</ymin><xmax>941</xmax><ymax>865</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>343</xmin><ymin>839</ymin><xmax>384</xmax><ymax>865</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>726</xmin><ymin>847</ymin><xmax>770</xmax><ymax>873</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>782</xmin><ymin>847</ymin><xmax>815</xmax><ymax>877</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>848</xmin><ymin>867</ymin><xmax>872</xmax><ymax>892</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>499</xmin><ymin>869</ymin><xmax>521</xmax><ymax>905</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>361</xmin><ymin>898</ymin><xmax>393</xmax><ymax>920</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>747</xmin><ymin>900</ymin><xmax>790</xmax><ymax>921</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>601</xmin><ymin>903</ymin><xmax>625</xmax><ymax>935</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>799</xmin><ymin>906</ymin><xmax>827</xmax><ymax>942</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>436</xmin><ymin>917</ymin><xmax>471</xmax><ymax>936</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>569</xmin><ymin>948</ymin><xmax>596</xmax><ymax>966</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>612</xmin><ymin>955</ymin><xmax>640</xmax><ymax>982</ymax></bndbox></object>
<object><name>white bird</name><bndbox><xmin>439</xmin><ymin>958</ymin><xmax>457</xmax><ymax>992</ymax></bndbox></object>
<object><name>Tree</name><bndbox><xmin>630</xmin><ymin>510</ymin><xmax>1058</xmax><ymax>950</ymax></bndbox></object>
</annotation>
