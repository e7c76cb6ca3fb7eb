<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2">
  <model id="dimers" name="A protein that copies itself from a fuel, and pairs up" substanceUnits="item" extentUnits="item">
    <listOfFunctionDefinitions>
      <functionDefinition id="saturating">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <lambda>
            <bvar><ci>level</ci></bvar>
            <bvar><ci>half</ci></bvar>
            <apply><divide/><ci>level</ci><apply><plus/><ci>half</ci><ci>level</ci></apply></apply>
          </lambda>
        </math>
      </functionDefinition>
    </listOfFunctionDefinitions>
    <listOfCompartments>
      <compartment id="cell" spatialDimensions="3" size="2" constant="true"/>
    </listOfCompartments>
    <listOfSpecies>
      <species id="fuel" compartment="cell" initialConcentration="3" hasOnlySubstanceUnits="false" boundaryCondition="true" constant="false"/>
      <species id="P" compartment="cell" initialConcentration="5" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="D" compartment="cell" initialAmount="0" hasOnlySubstanceUnits="true" boundaryCondition="false" constant="false"/>
    </listOfSpecies>
    <listOfParameters>
      <parameter id="speed" value="4" constant="true"/>
      <parameter id="k" value="1" constant="true"/>
    </listOfParameters>
    <listOfReactions>
      <reaction id="copying" reversible="false">
        <listOfReactants>
          <speciesReference species="fuel" stoichiometry="1" constant="true"/>
          <speciesReference species="P" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts><speciesReference species="P" stoichiometry="2" constant="true"/></listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply><times/><ci>cell</ci><ci>speed</ci><ci>fuel</ci><apply><ci>saturating</ci><ci>P</ci><cn>5</cn></apply></apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="decay" reversible="false">
        <listOfReactants><speciesReference species="P" stoichiometry="1" constant="true"/></listOfReactants>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply><times/><ci>cell</ci><ci>k</ci><ci>P</ci></apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="pairing" reversible="false">
        <listOfReactants><speciesReference species="P" stoichiometry="2" constant="true"/></listOfReactants>
        <listOfProducts><speciesReference species="D" stoichiometry="1" constant="true"/></listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply><times/><ci>k</ci><ci>P</ci><apply><minus/><apply><times/><ci>P</ci><ci>cell</ci></apply><cn>1</cn></apply></apply>
          </math>
          <listOfLocalParameters><localParameter id="k" value="0.02"/></listOfLocalParameters>
        </kineticLaw>
      </reaction>
      <reaction id="clearing" reversible="false">
        <listOfReactants><speciesReference species="D" stoichiometry="1" constant="true"/></listOfReactants>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply><times/><ci>k</ci><ci>D</ci></apply>
          </math>
        </kineticLaw>
      </reaction>
    </listOfReactions>
  </model>
</sbml>
